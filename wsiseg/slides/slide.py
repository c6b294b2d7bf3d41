"""What every reader gives: a pyramid of RGB levels, and a view of it at any scale."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from wsiseg import watchdog
from wsiseg.errors import UnreadableRegionError
from wsiseg.geometry import Box, Pair

Rgb = NDArray[np.uint8]

# A level this close to the wanted scale is read as it is. The networks are trained on far larger changes.
SCALE_TOLERANCE = 0.05
PIECE_PX = 4096
WHITE = (255, 255, 255)


@dataclass(frozen=True)
class Level:
    """`read` takes a box inside (`width`, `height`). `downsample` is level-0 pixels per pixel, in (x, y)."""

    width: int
    height: int
    downsample: Pair
    read: Callable[[Box], Rgb]


@dataclass
class Slide:
    """An open slide. `mpp` is what the file claims, in (x, y); `bounds` is the scanned part of the canvas.

    `corrections` name what the reader had to put right, where taking the file at its word gives wrong pixels.
    """

    name: str
    reader: str
    levels: Sequence[Level]
    mpp: Pair | None = None
    bounds: Box | None = None
    plane: int = 0
    has_icc_profile: bool = False
    corrections: set[str] = field(default_factory=set)
    close: Callable[[], Any] = field(default=lambda: None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def canvas(self) -> Box:
        return Box(0, 0, self.levels[0].width, self.levels[0].height)


class View:
    """A slide at about `scale` level-0 pixels per pixel. A pixel's value does not depend on the box it is read in."""

    def __init__(self, slide: Slide, scale: Pair, tolerance: float = SCALE_TOLERANCE) -> None:
        self._name = slide.name

        def spare(level: Level) -> float:
            return min(wanted / has for wanted, has in zip(scale, level.downsample, strict=True))

        usable = [level for level in slide.levels if spare(level) * (1 + tolerance) >= 1]
        self._level = min(usable or slide.levels[:1], key=lambda level: round(spare(level), 2))
        # Whole blocks of pixels are averaged first; interpolation covers what is left.
        self._block = max(int(spare(self._level) + 0.3), 1)
        blocks = tuple(step * self._block for step in self._level.downsample)
        exact = all(abs(has / wanted - 1) <= tolerance for has, wanted in zip(blocks, scale, strict=True))
        self.scale: Pair = (blocks[0], blocks[1]) if exact else scale
        self._stretch = None if exact else (scale[0] / blocks[0], scale[1] / blocks[1])
        self.canvas = slide.canvas.scale(1 / self.scale[0], 1 / self.scale[1])

    def read(self, box: Box, unreadable: list[Box] | None = None, blank: tuple[int, int, int] = WHITE) -> Rgb:
        """(H, W, 3) pixels, `blank` outside the slide.

        What cannot be decoded raises, unless `unreadable` is given: then it is blank, and its boxes are added there.
        """
        inside = box & self.canvas
        side = max(PIECE_PX // self._block, 1)
        if inside == box and max(box.shape) <= side:
            with suppress(UnreadableRegionError):  # It is then read in parts.
                return self._piece(box)
        rgb = np.empty((*box.shape, 3), np.uint8)
        rgb[:] = np.full((box.shape[1], 3), blank, np.uint8)  # A whole row broadcasts far faster than a pixel.
        waiting = [inside] if max(inside.shape) <= side else [cell & inside for cell in inside.cells(side)]
        while waiting:
            piece = waiting.pop()
            try:
                if not piece.empty:
                    rgb[piece.within(box)] = self._piece(piece)
            except UnreadableRegionError:
                if unreadable is None:
                    raise
                smaller = 1 << max((max(piece.shape) - 1).bit_length() - 1, 0)
                if max(piece.shape) == 1 or smaller * min(self.scale) < 200:
                    unreadable.append(piece)
                else:
                    waiting += [cell & piece for cell in piece.cells(smaller)]
        return rgb

    def _piece(self, box: Box) -> Rgb:
        if self._stretch is None:
            return self._blocks(box)
        source = box.scale(*self._stretch).grow(1)
        x = (np.arange(box.left, box.right) + 0.5) * self._stretch[0] - 0.5
        y = (np.arange(box.top, box.bottom) + 0.5) * self._stretch[1] - 0.5
        # Rounded to 1/32 px, so that float32 holds them exactly wherever the box starts.
        x, y = np.rint(x * 32) / 32 - source.left, np.rint(y * 32) / 32 - source.top
        map_x, map_y = np.meshgrid(x.astype(np.float32), y.astype(np.float32))
        return np.asarray(cv2.remap(self._blocks(source), map_x, map_y, cv2.INTER_LINEAR), np.uint8)

    def _blocks(self, box: Box) -> Rgb:
        level, wanted = self._level, box.scale(self._block, self._block)
        # A box may pass the level's edge by a pixel or so. The last row and column are repeated there.
        start = min(wanted.left, level.width - 1), min(wanted.top, level.height - 1)
        inside = Box(*start, wanted.right, wanted.bottom) & Box(0, 0, level.width, level.height)
        try:
            with watchdog.reading():
                rgb = level.read(inside)
        except MemoryError:
            raise
        except Exception as error:  # Each decoder has errors of its own.
            raise UnreadableRegionError(
                f"{self._name}: some pixels cannot be decoded ({error}). Copy or scan the slide again."
            ) from error
        if inside != wanted:
            outer = Box(*start, wanted.right, wanted.bottom)
            borders = inside.top - outer.top, outer.bottom - inside.bottom, inside.left - outer.left
            padded = cv2.copyMakeBorder(rgb, *borders, outer.right - inside.right, cv2.BORDER_REPLICATE)
            rgb = np.asarray(padded[wanted.within(outer)], np.uint8)
        if self._block > 1:
            rgb = np.asarray(cv2.resize(rgb, box.shape[::-1], interpolation=cv2.INTER_AREA), np.uint8)
        return np.ascontiguousarray(rgb)
