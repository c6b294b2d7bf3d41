"""What measuring functions are given, and what they return."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wsiseg.geometry import Box, Pair
from wsiseg.nuclei.assay import Assay
from wsiseg.nuclei.instances import Instances
from wsiseg.nuclei.outlines import Outlines, outline
from wsiseg.nuclei.shapes import Shapes

# One value for each nucleus under each column's name. NaN becomes null.
Values = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Shaped:
    """Nuclei at full resolution. `mpp` is the size of a level-0 pixel."""

    shapes: Shapes
    mpp: Pair

    @cached_property
    def outlines(self) -> Outlines:
        return outline(*self.shapes, *self.mpp)


class Window(NamedTuple):
    """Nuclei in the pixels that the model saw, whose glass is `stain.BACKGROUND`.

    Those to measure have the labels `chosen`, and lie in `boxes` (left, top, right, bottom) within `rgb`.
    `place` is where `rgb` lies in the model's view of the slide, and `mpp` is the size of its pixels.
    """

    rgb: NDArray[np.uint8]
    found: Instances
    chosen: NDArray[np.intp]
    boxes: NDArray[np.int64]
    place: Box
    mpp: Pair
    assay: Assay
    types: tuple[str, ...]
