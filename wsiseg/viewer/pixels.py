"""A slide as a pyramid of JPEG tiles. Only its levels are read, so no label or macro image can be served."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import simplejpeg

from wsiseg.errors import UsageError
from wsiseg.geometry import Box, Pair
from wsiseg.slides.slide import Slide, View

TILE_PX = 512
QUALITY = 88
READERS = 3


class TileLevel(NamedTuple):
    """`scale` is level-0 pixels per pixel. It is near a power of two, but follows the slide's own levels."""

    scale: Pair
    size: tuple[int, int]


class Pixels:
    """A reader serves one thread at a time, so a few are opened as they are needed."""

    def __init__(self, open_slide: Callable[[], Slide]) -> None:
        slide = open_slide()
        self._open, self._idle, self._is_closed = open_slide, [slide], False
        # Each reader of a PNG or a JPEG would hold all of its pixels.
        self._turns = threading.Semaphore(1 if slide.reader == "pillow" else READERS)
        self._lock = threading.Lock()
        self.bounds = (slide.bounds or slide.canvas) & slide.canvas
        self.levels: list[TileLevel] = []
        while not self.levels or max(self.bounds.shape) > self.levels[-1].scale[0] * TILE_PX / 2:
            view = _view(slide, len(self.levels))
            self.levels.append(TileLevel(view.scale, (view.canvas.right, view.canvas.bottom)))

    @contextmanager
    def _reader(self) -> Iterator[Slide]:
        with self._turns:
            with self._lock:
                idle = self._idle.pop() if self._idle else None
            slide = idle or self._open()
            try:
                yield slide
            finally:
                with self._lock:
                    self._idle.append(slide)
                if self._is_closed:
                    self.close()

    def tile(self, level: int, column: int, row: int) -> bytes:
        """What cannot be decoded is white."""
        size = self.levels[level].size if level < len(self.levels) else (0, 0)
        box = Box(column, row, column + 1, row + 1).scale(TILE_PX, TILE_PX) & Box(0, 0, *size)
        if box.empty:
            raise UsageError("The slide has no such tile.")
        with self._reader() as slide:
            rgb = _view(slide, level).read(box, [])
        return bytes(simplejpeg.encode_jpeg(rgb, QUALITY))

    def close(self) -> None:
        """A reader that is busy is closed when it has finished."""
        with self._lock:
            self._is_closed = True
            while self._idle:
                self._idle.pop().close()


def _view(slide: Slide, level: int) -> View:
    return View(slide, (2**level, 2**level))
