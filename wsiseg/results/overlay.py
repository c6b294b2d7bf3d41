"""The viewer's picture of a box, as an image."""

from collections.abc import Sequence
from math import ceil
from typing import TYPE_CHECKING

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image

from wsiseg.errors import UsageError
from wsiseg.geometry import Box, Pair
from wsiseg.results import colours, density, layers
from wsiseg.results.colourings import colouring
from wsiseg.results.colours import Colour
from wsiseg.results.ground import read_ground
from wsiseg.results.key import Key, draw_key
from wsiseg.results.source import Source
from wsiseg.slides.slide import Rgb, View

if TYPE_CHECKING:
    from wsiseg.results.result import Result

LONGEST_PX = 2048
# OpenCV takes coordinates in steps of 1 / 2**SHIFT pixels.
SHIFT = 4
THICK_LINES_BELOW_UM = 0.35


def overlay(result: Result, corners: Sequence[float] | None, colour_by: str | None, legend: bool) -> Image.Image:
    """See `Result.overlay`."""
    chosen, summary = colouring(result, colour_by), result.summary
    assert summary.settings is not None
    mpp, ground = summary.settings.mpp, read_ground(result.folder)
    with Source(result.folder, summary).open() as slide:
        bounds = slide.bounds or slide.canvas
        box = bounds if corners is None else Box(*map(round, corners))
        if (box & slide.canvas).empty:
            raise UsageError(
                f"{summary.slide}: the box {tuple(box)} holds none of the slide. Give (left, top, right, bottom) "
                f"in level-0 pixels, within {tuple(slide.canvas)}."
            )
        step = ceil(max(box.shape) / LONGEST_PX)
        view = View(slide, (step, step))
        window = box.scale(1 / view.scale[0], 1 / view.scale[1])
        picture = _Picture(view.read(window, []), window, view.scale)

    key, um = Key(), view.scale[0] * mpp[0]
    if ground:
        left_out = layers.left_out(ground)
        picture.tint(left_out.rgba, (0, 0), left_out.scale, cv2.INTER_NEAREST)
    if um <= layers.FARTHEST_OUTLINES_UM:
        outlines = layers.outlines(result, box, mpp, chosen)
        rings = np.split(outlines.vertices, outlines.starts[1:-1])
        for kind in np.unique(outlines.kinds):
            own = [rings[index] for index in np.flatnonzero(outlines.kinds == kind)]
            picture.stroke(own, chosen.colours[kind], 2 if um < THICK_LINES_BELOW_UM else 1)
        if len(chosen.colours) > 1:
            key = Key(chosen.title, dict(zip(chosen.labels, chosen.colours, strict=False)))
            key.span, key.ramp = chosen.span, chosen.colours[:-1]
    else:
        rgba, top = density.density_map(result, ground, bounds, mpp)
        cell = bounds.shape[1] / rgba.shape[1], bounds.shape[0] / rgba.shape[0]
        picture.tint(rgba, bounds[:2], cell, cv2.INTER_LINEAR)
        key = Key(density.TITLE, {}, (0, top), density.RAMP)
    for place in layers.places(summary, ground, mpp):
        if place.shape.intersects(shapely.box(*box)):
            picture.stroke(place.rings, colours.WHITE, 4)
            picture.stroke(place.rings, place.colour, 2)
            key.marks[place.kind] = place.colour

    image = Image.fromarray(picture.rgb)
    if legend:
        draw_key(image, key, um)
    return image


class _Picture:
    """Pixels of a `window` of a view that has `scale` level-0 pixels to its own."""

    def __init__(self, rgb: Rgb, window: Box, scale: Pair) -> None:
        self.rgb, self._corner, self._scale = rgb, np.array(window[:2]), np.array(scale)

    def stroke(self, rings: Sequence[NDArray[np.number]], colour: Colour, width: int) -> None:
        # Outlines count from a pixel's corner, and OpenCV from its centre.
        points = [np.rint((ring / self._scale - self._corner - 0.5) * 2**SHIFT).astype(np.int32) for ring in rings]
        cv2.polylines(self.rgb, points, True, colour, width, cv2.LINE_AA, SHIFT)

    def tint(self, rgba: NDArray[np.uint8], origin: Pair, scale: Pair, interpolation: int) -> None:
        """Lay on an image that starts at a level-0 `origin`, and has `scale` level-0 pixels to its own."""
        step = self._scale / scale
        first = ((self._corner + 0.5) * self._scale - origin) / scale - 0.5
        to_source = np.c_[np.diag(step), first]
        flags = interpolation | cv2.WARP_INVERSE_MAP
        laid = cv2.warpAffine(rgba, to_source, self.rgb.shape[1::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
        opacity = laid[..., 3:] / np.float32(255)
        self.rgb[:] = np.rint(self.rgb * (1 - opacity) + laid[..., :3] * opacity)
