"""Slides that are arrays with named axes: what TIFF, OME-Zarr, PNG and NumPy have in common."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from wsiseg.errors import SlideError
from wsiseg.geometry import Box
from wsiseg.slides.slide import Level, Rgb, Slide, flatten

MICRONS = {
    "nm": 1e-3, "nanometer": 1e-3, "µm": 1, "μm": 1, "um": 1, "micron": 1, "micrometer": 1, "\\u00b5m": 1,
    "mm": 1e3, "millimeter": 1e3, "cm": 1e4, "centimeter": 1e4, "m": 1e6, "meter": 1e6,
}  # fmt: skip
RGB_NAMES = (["red", "green", "blue"], ["r", "g", "b"])


def not_brightfield(name: str, cause: str) -> SlideError:
    return SlideError(f"{name}: {cause}, so it is not a brightfield colour image. wsiseg needs H&E or IHC in RGB.")


def several_scenes(name: str, count: int) -> SlideError:
    return SlideError(f"{name}: holds {count} scenes or time points. Export each one to a file of its own.")


def array_slide(name: str, reader: str, arrays: Sequence[Any], axes: str, white: int | None = None) -> Slide:
    """A slide from a pyramid of arrays, largest first. `axes` has Y, X and C, and perhaps Z and others.

    Of a z-stack the middle plane is read. `white` is the largest sample; by default, the type's.
    """
    sizes = dict(zip(axes, arrays[0].shape, strict=True))
    if sizes.get("C", 1) not in (3, 4):
        raise not_brightfield(name, f"it has {sizes.get('C', 1)} channel(s)")
    if arrays[0].dtype.kind != "u" or arrays[0].dtype.itemsize > 2:
        raise SlideError(f"{name}: its samples are {arrays[0].dtype}. Convert it to 8-bit or 16-bit RGB.")
    scenes = int(np.prod([size for axis, size in zip(axes, arrays[0].shape, strict=True) if axis not in "YXCZ"]))
    if scenes > 1:
        raise several_scenes(name, scenes)
    order = [[axis for axis in axes if axis in "YXC"].index(axis) for axis in "YXC"]

    def read(array: Any, box: Box) -> Rgb:
        chosen = dict(zip("YX", box.within(), strict=True)) | {"C": slice(None)}
        key = tuple(chosen.get(axis, size // 2) for axis, size in zip(axes, array.shape, strict=True))
        return flatten(np.asarray(array[key]).transpose(order), white or np.iinfo(array.dtype).max)

    levels = []
    for array in arrays:
        width, height = array.shape[axes.index("X")], array.shape[axes.index("Y")]
        levels.append(Level(width, height, (sizes["X"] / width, sizes["Y"] / height), partial(read, array)))
    return Slide(name, reader, levels, plane=sizes.get("Z", 1) // 2)
