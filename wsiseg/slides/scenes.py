"""Telling a file's further scenes from the label, the macro image and other pictures that come with a slide."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from wsiseg.slides.arrays import several_scenes
from wsiseg.slides.pixel_size import MAX_COARSENESS_MPP

ASSOCIATED = re.compile(r"(^|[\W_])(label|macro|overview|thumbnail|preview|mask)([ _]?image)?\W*\d*\W*$", re.IGNORECASE)
# A camera's picture of the label or of the whole glass has at most this many pixels.
MAX_SNAPSHOT_PIXELS = 16_000_000


class Picture(NamedTuple):
    """An image in a file, with its count of pixels, and its pixel size in µm or 0."""

    name: str
    pixels: int
    mpp: float


def is_associated(name: str) -> bool:
    """Whether a name is like "label" or "a.vsi - macro image", and not like "macrophages.svs"."""
    return bool(ASSOCIATED.search(name))


def check_one_scene(name: str, main: Picture, others: Sequence[Picture], is_flattened: bool = False) -> None:
    """Refuse a file if any of the `others`, which are no levels of `main`, could be tissue that would be passed over.

    `is_flattened` says that a converter has written the levels as images of their own, and so the label too.
    """

    def is_snapshot(other: Picture) -> bool:
        if other.pixels > min(main.pixels / 4, MAX_SNAPSHOT_PIXELS):
            return False
        if other.mpp in (0, 1):  # None, or a placeholder.
            return is_flattened or main.mpp not in (0, 1)
        return other.mpp > max(2 * main.mpp, MAX_COARSENESS_MPP)

    scenes = 1 + sum(not is_associated(other.name) and not is_snapshot(other) for other in others)
    if scenes > 1:
        raise several_scenes(name, scenes)
