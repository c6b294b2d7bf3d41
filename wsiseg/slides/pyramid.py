"""From the images that a file stores to levels that can be trusted: each at its true scale, and without holes."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice

import cv2
import numpy as np

from wsiseg.errors import UnreadableRegionError
from wsiseg.geometry import Box, Pair
from wsiseg.slides.slide import Level, Rgb, Slide, View
from wsiseg.slides.tiles import Reader, Tiles

# Writers pad a level to whole tiles, whose sides are multiples of this, or trim a few pixels off it.
TILE_STEP_PX = 16
MAX_PADDING_PX = 1024
MAX_TRIM_PX = 16
# An image is compared with the finer levels in a few squares that have detail.
SPOT_PX = 48
SPOTS = 3
PROBES = 64
SMALL_PIXELS = 1 << 21
MIN_DETAIL = 5
MIN_CORRELATION = 0.7


@dataclass(frozen=True)
class Stored:
    """One image in a file. `readers` are by reduction, and there is one for 1.

    `scale` is the level-0 pixels per pixel that the file states, if it does. `is_level` is false for an image that the
    file does not call a level, and that may be another picture.
    """

    width: int
    height: int
    readers: dict[int, Reader]
    tiles: Tiles | None = None
    scale: Pair | None = None
    is_level: bool = True

    @property
    def canvas(self) -> Box:
        return Box(0, 0, self.width, self.height)


@dataclass
class _Pyramid:
    """The slide so far, from level 0 to the last image that was added."""

    base: Stored
    slide: Slide
    last_scale: float = 1
    used: list[Stored] = field(default_factory=list)

    def add(self, image: Stored, scale: Pair) -> None:
        finer = Slide(self.slide.name, self.slide.reader, list(self.slide.levels))
        _, _, width, height = self._filled(scale)
        stored = image.canvas & Box(0, 0, width, height)
        lost = self._lost(image, scale)
        if lost:
            self.slide.corrections.add("the empty tiles of a coarse level")
        if max(abs(width - image.width), abs(height - image.height)) > 1:
            self.slide.corrections.add("the scale of a level")
        else:
            width, height = stored.right, stored.bottom
        levels = {tuple(np.round(level.downsample, 6)): level for level in self.slide.levels}
        for reduction, read in image.readers.items():
            downsample = scale[0] * reduction, scale[1] * reduction
            if lost or stored != Box(0, 0, width, height):
                read = partial(_read_mended, read, reduction, stored, image.tiles, lost, View(finer, downsample, 0))
            key = tuple(np.round(downsample, 6))
            # A stored level is the cheaper to decode, but nuclei are found on what is nearest to the scan.
            if reduction <= min(width, height) and (key not in levels or downsample[0] > 2.5):
                levels[key] = Level(width // reduction, height // reduction, downsample, read)
        self.slide.levels = sorted(levels.values(), key=lambda level: level.downsample)
        self.last_scale = scale[0]
        self.used.append(image)

    def _lost(self, image: Stored, scale: Pair) -> set[tuple[int, int]]:
        """(row, column) of the tiles that an image leaves out although level 0 has pixels there."""
        tiles, fine = image.tiles, self.base.tiles
        if image is self.base or tiles is None or tiles.stored.all():
            return set()
        missing = {(row, column) for row, column in np.argwhere(~tiles.stored).tolist()}
        if fine is None:
            return missing
        across, down = scale[0] * tiles.width / fine.width, scale[1] * tiles.height / fine.height
        return {(y, x) for y, x in missing if fine.stored[Box(x, y, x + 1, y + 1).scale(across, down).within()].any()}

    def scale_of(self, image: Stored) -> Pair | None:
        """An image's scale, from its size where that leaves no doubt, else from its pixels. None if it is no level."""
        ratio = self.base.width / image.width, self.base.height / image.height
        whole = float(max(round(ratio[image.height > image.width]), 1))
        stated = [image.scale] if image.scale else []
        powers = [(2.0**power,) * 2 for power in range(1, 14)]
        possible = [each for each in dict.fromkeys([(whole, whole), *stated, *powers]) if self._could_be(image, each)]
        # Stretched to a size of its own, it keeps the slide's shape.
        if min(ratio) > 1 and abs(image.height - self.base.height / ratio[0]) <= 2 + ratio[1] / ratio[0]:
            possible.append(ratio)
        possible.sort(key=lambda scale: not self._fits(image, scale))
        possible = possible[:1] + [each for each in possible[1:] if not self._fits(image, each)]
        if not possible:
            return None
        may_be_padded = image.width % TILE_STEP_PX == image.height % TILE_STEP_PX == 0 and (
            max(image.canvas) <= MAX_PADDING_PX or possible[0] not in powers or whole <= self.last_scale
        )
        is_usual = possible[0] == (whole, whole) and self._fits(image, possible[0])
        if image.is_level and is_usual and not may_be_padded:
            return possible[0]
        spots_in = _spot_finder(image)
        spots = [spots_in(self._filled(scale)) for scale in possible]
        if not any(spots):  # Nothing is misplaced on blank glass, but a large image may have tissue that was not hit.
            is_blank = image.width * image.height <= SMALL_PIXELS
            return possible[0] if image.is_level and (is_usual or is_blank) else None
        agreement = list(map(self._agreement, spots, possible, strict=True))
        return possible[int(np.argmax(agreement))] if max(agreement) > MIN_CORRELATION else None

    def _filled(self, scale: Pair) -> Box:
        """What the slide fills of an image at a scale. A last, partial pixel would be mixed with padding."""
        width, height = (int(side / step + 1e-6) for side, step in zip(self.base.canvas[2:], scale, strict=True))
        return Box(0, 0, max(width, 1), max(height, 1))

    def _excess(self, image: Stored, scale: Pair) -> Pair:
        """By how many of its own pixels an image is wider and higher than the slide would be at a scale."""
        return image.width - self.base.width / scale[0], image.height - self.base.height / scale[1]

    def _fits(self, image: Stored, scale: Pair) -> bool:
        return all(abs(excess) <= 1 for excess in self._excess(image, scale))

    def _could_be(self, image: Stored, scale: Pair) -> bool:
        is_in_tiles = image.width % TILE_STEP_PX == 0 or image.height % TILE_STEP_PX == 0
        most = MAX_PADDING_PX if is_in_tiles or scale == image.scale else MAX_TRIM_PX
        return min(scale) > 1 and all(-MAX_TRIM_PX <= excess <= most for excess in self._excess(image, scale))

    def _agreement(self, spots: dict[Box, Rgb], scale: Pair) -> float:
        """The mean correlation of an image's spots with what the finer levels show there at a scale."""
        view, total = View(self.slide, scale, 0), 0.0
        for box, rgb in spots.items():
            theirs, ours = _green(view.read(box, [])), _green(rgb)
            total += float(np.corrcoef(theirs.ravel(), ours.ravel())[0, 1]) if theirs.std() > 0 else 0
        return total / max(len(spots), 1)


def slide_from(name: str, reader: str, images: Sequence[Stored]) -> tuple[Slide, list[Stored]]:
    """(the slide whose level 0 is the first of `images`, those of them that are no levels of it)."""
    base, *others = images
    pyramid = _Pyramid(base, Slide(name, reader, []))
    pyramid.add(base, (1, 1))
    for image in sorted(others, key=lambda image: -image.width * image.height):
        if scale := pyramid.scale_of(image):
            pyramid.add(image, scale)
    return pyramid.slide, [image for image in others if not any(image is used for used in pyramid.used)]


def _read_mended(
    read: Reader, reduction: int, stored: Box, tiles: Tiles | None, lost: set[tuple[int, int]], finer: View, box: Box
) -> Rgb:
    """A box in which `lost` tiles, and whatever lies beyond the `stored` pixels, are drawn from finer levels."""
    right, bottom = stored.right // reduction, stored.bottom // reduction
    gaps = [box._replace(left=max(right, box.left)), box._replace(top=max(bottom, box.top))]
    if tiles and lost:
        width, height = tiles.width // reduction, tiles.height // reduction
        gaps += [cell & box for cell in box.cells(width, height) if (cell.top // height, cell.left // width) in lost]
    rgb = np.empty((*box.shape, 3), np.uint8)
    parts: list[tuple[Box, Callable[[Box], Rgb]]] = [(box & Box(0, 0, right, bottom), read)]
    for part, source in parts + [(gap, finer.read) for gap in gaps]:
        if not part.empty:
            rgb[part.within(box)] = source(part)
    return rgb


def _green(rgb: Rgb) -> Rgb:
    return np.asarray(cv2.blur(rgb[..., 1], (2, 2)), np.uint8)


def _spot_finder(image: Stored) -> Callable[[Box], dict[Box, Rgb]]:
    """Finds a few squares with detail in a part of an image, far from the origin, where a wrong scale shows most."""
    view = View(Slide("", "", [Level(image.width, image.height, (1, 1), image.readers[1])]), (1, 1))
    if image.width * image.height <= SMALL_PIXELS:
        whole = view.read(image.canvas, [])
        boxes = [cell & image.canvas for cell in image.canvas.cells(SPOT_PX)]

        def read(box: Box) -> Rgb:
            return whole[box.within()]
    else:
        # Steps by the plastic number spread points evenly over a plane.
        shares = np.arange(1, PROBES + 1)[:, None] * (0.7548777, 0.5698403) % 1
        corners = (shares * (image.width - SPOT_PX, image.height - SPOT_PX)).astype(int).tolist()
        boxes, read = [Box(x, y, x + SPOT_PX, y + SPOT_PX) & image.canvas for x, y in corners], view.read

    @cache
    def detailed(box: Box) -> Rgb | None:
        with suppress(UnreadableRegionError):
            rgb = read(box)
            # In every quarter, or the edge of the padding or of an empty tile would pass for detail.
            quarters = [part for half in np.array_split(rgb[..., 1], 2) for part in np.array_split(half, 2, axis=1)]
            if min(box.shape) >= 8 and all(_is_detailed(part) for part in quarters):
                return rgb
        return None

    def spots_in(part: Box) -> dict[Box, Rgb]:
        within = sorted((box & part for box in boxes), key=lambda box: -math.hypot(box.left, box.top))
        large = (box for box in within if min(box.shape) >= min(SPOT_PX // 2, *part.shape))
        return dict(islice(((box, rgb) for box in large if (rgb := detailed(box)) is not None), SPOTS))

    return spots_in


def _is_detailed(green: Rgb) -> bool:
    return bool(cv2.meanStdDev(green)[1][0, 0] > MIN_DETAIL and np.mean(green == np.median(green)) < 0.3)
