"""Rectangles of pixels."""

from collections.abc import Iterator
from math import ceil, floor
from typing import NamedTuple

# (x, y)
Pair = tuple[float, float]


class Box(NamedTuple):
    """Columns `left` to `right` and rows `top` to `bottom`, ends excluded."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def shape(self) -> tuple[int, int]:
        """(height, width)"""
        return max(self.bottom - self.top, 0), max(self.right - self.left, 0)

    @property
    def empty(self) -> bool:
        return 0 in self.shape

    def __and__(self, other: Box) -> Box:
        return Box(*map(max, self[:2], other[:2], strict=True), *map(min, self[2:], other[2:], strict=True))

    def __or__(self, other: Box) -> Box:
        return Box(*map(min, self[:2], other[:2], strict=True), *map(max, self[2:], other[2:], strict=True))

    def grow(self, margin: int) -> Box:
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def moved(self, x: int, y: int) -> Box:
        return Box(self.left + x, self.top + y, self.right + x, self.bottom + y)

    def scale(self, x: float, y: float) -> Box:
        """The smallest box that covers this one after scaling."""
        return Box(floor(self.left * x), floor(self.top * y), ceil(self.right * x), ceil(self.bottom * y))

    def align(self, step: int) -> Box:
        """The smallest box around this one whose edges are multiples of `step`."""
        return Box(*(edge // step * step for edge in self[:2]), *(-(-edge // step) * step for edge in self[2:]))

    def within(self, outer: Box | None = None) -> tuple[slice, slice]:
        """(rows, columns) of this box in an array that shows `outer`, or that starts at the origin."""
        left, top = outer[:2] if outer else (0, 0)
        return slice(self.top - top, self.bottom - top), slice(self.left - left, self.right - left)

    def cells(self, width: int, height: int | None = None) -> Iterator[Box]:
        """The whole cells that this box touches in a grid laid from the origin, row by row."""
        height = height or width
        if not self.empty:
            for top in range(self.top // height * height, self.bottom, height):
                for left in range(self.left // width * width, self.right, width):
                    yield Box(left, top, left + width, top + height)
