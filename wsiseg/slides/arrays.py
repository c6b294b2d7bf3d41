"""Slides that are arrays with named axes: what TIFF, OME-Zarr, PNG and NumPy have in common."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wsiseg.errors import SlideError
from wsiseg.geometry import Box
from wsiseg.slides import samples
from wsiseg.slides.pyramid import Stored, slide_from
from wsiseg.slides.slide import Rgb, Slide

SAMPLED_SPOTS = 6
SAMPLED_SPOT_PX = 64
MISREAD_SAMPLES = "its colours"


def not_brightfield(name: str, cause: str) -> SlideError:
    return SlideError(f"{name}: {cause}, so it is not a brightfield colour image. wsiseg needs H&E or IHC in RGB.")


def several_scenes(name: str, count: int) -> SlideError:
    return SlideError(
        f"{name}: holds {count} scenes or time points. Export each one to a file of its own, "
        "for example with `bioformats2raw FILE scene0.ome.zarr --series 0`."
    )


def colour_order(name: str, channels: Sequence[str]) -> list[int]:
    """Where red, green and blue are among named channels. Names that tell no channel from another mean that order."""
    words = [set(re.findall("[a-z]+", channel.lower())) for channel in channels]
    order = [
        index for colour in ("red", "green", "blue") for index, own in enumerate(words) if own & {colour, colour[0]}
    ]
    if len(channels) == 3 and sorted(order) == [0, 1, 2]:
        return order
    if len(channels) == 3 and words[0] == words[1] == words[2]:
        return [0, 1, 2]
    raise not_brightfield(name, "its channels are not red, green and blue")


@dataclass(frozen=True)
class Plane:
    """The middle focal plane of an array whose `axes` are Y, X and C, and perhaps Z and others."""

    array: Any
    axes: str

    def size(self, axis: str) -> int:
        return int(self.array.shape[self.axes.index(axis)]) if axis in self.axes else 1

    def check(self, name: str) -> None:
        """Refuse what is not one scene in colour."""
        if self.size("C") not in (3, 4):
            raise not_brightfield(name, f"it has {self.size('C')} channel(s)")
        if self.array.dtype.kind != "u" or self.array.dtype.itemsize > 2:
            raise SlideError(f"{name}: its samples are {self.array.dtype}. Convert it to 8-bit or 16-bit RGB.")
        others = [size for axis, size in zip(self.axes, self.array.shape, strict=True) if axis not in "YXCZ"]
        if (scenes := int(np.prod(others))) > 1:
            raise several_scenes(name, scenes)

    def read(self, box: Box) -> NDArray[Any]:
        """(H, W, C) samples, as they are stored."""
        chosen = dict(zip("YX", box.within(), strict=True)) | {"C": slice(None)}
        key = tuple(chosen.get(axis, size // 2) for axis, size in zip(self.axes, self.array.shape, strict=True))
        kept = [axis for axis in self.axes if axis in "YXC"]
        return np.asarray(self.array[key]).transpose([kept.index(axis) for axis in "YXC"])

    def sample(self) -> NDArray[Any]:
        """(n, 3) samples from a grid of spots."""
        canvas, shares = Box(0, 0, self.size("X"), self.size("Y")), (np.arange(SAMPLED_SPOTS) + 0.5) / SAMPLED_SPOTS
        centres = [(int(x * canvas.right), int(y * canvas.bottom)) for y in shares for x in shares]
        spots = [Box(x, y, x, y).grow(SAMPLED_SPOT_PX // 2) & canvas for x, y in centres]
        return np.concatenate([self.read(spot)[..., :3].reshape(-1, 3) for spot in spots])

    def stored(self, white: int, to_rgb: Callable[[NDArray[np.uint8]], Rgb] = samples.flatten) -> Stored:
        """The image, with samples from 0 to `white` that `to_rgb` turns into colours once they are bytes."""
        return Stored(self.size("X"), self.size("Y"), {1: lambda box: to_rgb(samples.to_bytes(self.read(box), white))})


def white_in(planes: Sequence[Plane]) -> int:
    """The largest value of a pyramid's samples, judged on its smallest level."""
    return 255 if planes[0].array.dtype.itemsize == 1 else samples.white_of(planes[-1].sample())


def array_slide(name: str, reader: str, arrays: Sequence[Any], axes: str) -> Slide:
    """A slide from a pyramid of RGB or RGBA arrays, largest first."""
    planes = [Plane(array, axes) for array in arrays]
    planes[0].check(name)
    white = white_in(planes)
    slide, _ = slide_from(name, reader, [plane.stored(white) for plane in planes])
    slide.plane = planes[0].size("Z") // 2
    return slide
