"""A slide that is on show: everything that the page draws of it."""

import time
from collections.abc import Collection
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from wsiseg.errors import UsageError
from wsiseg.geometry import Box
from wsiseg.results import colourings, density, layers
from wsiseg.results.colours import Colour, css
from wsiseg.results.ground import read_ground
from wsiseg.results.key import span_ends
from wsiseg.results.ledger import Row
from wsiseg.results.result import Result
from wsiseg.results.source import Source
from wsiseg.viewer import lines
from wsiseg.viewer.packing import pack
from wsiseg.viewer.pixels import TILE_PX, Pixels

# The page asks for under half of this.
LARGEST_BOX_MM2 = 25
# A slide of many files is slow to check. Checks are spaced so that they take no more than this share of the time.
CHECKING_SHARE = 0.05
LONGEST_UNCHECKED_S = 5

Json = dict[str, Any]


class Map(NamedTuple):
    """A PNG, and what the page needs to know of it."""

    png: bytes
    facts: Json


class ShownSlide:
    def __init__(self, row: Row) -> None:
        assert row.summary.settings is not None
        self.row, self._result, self._mpp = row, Result(row.folder, row.summary), row.summary.settings.mpp
        self._source, self._next_check = Source(row.folder, row.summary, row.listing), 0.0
        self._ground = read_ground(row.folder)
        self._colouring = lru_cache(8)(lambda name: colourings.colouring(self._result, name))
        self.pixels = Pixels(self._source.open)

    def check(self) -> None:
        """Raise if the slide's file has gone or changed."""
        if (start := time.monotonic()) >= self._next_check:
            self._source.check()
            self._next_check = start + min((time.monotonic() - start) / CHECKING_SHARE, LONGEST_UNCHECKED_S)

    def close(self) -> None:
        self.pixels.close()

    def scene(self) -> Json:
        legend = self._left_out[1]
        return {
            "bounds": self.pixels.bounds,
            "mpp": self._mpp,
            "tile": TILE_PX,
            "levels": [level._asdict() for level in self.pixels.levels],
            "farthestOutlines": layers.FARTHEST_OUTLINES_UM,
            "colourings": [{"name": name, "title": title} for name, title in colourings.offered(self._result).items()],
            "places": [_place(place) for place in layers.places(self._result.summary, self._ground, self._mpp)],
            "leftOut": [{"label": label, "colour": css(colour)} for label, colour in legend.items()],
        }

    def colouring(self, name: str) -> Json:
        chosen = self._colouring(name)
        return {
            "name": name,
            "title": chosen.title,
            "labels": chosen.labels,
            "colours": [css(colour) for colour in chosen.colours],
            "ramp": chosen.span and _ramp(chosen.colours[:-1], chosen.span),
            # Misses, the last kind, are no rows of the table, so the density map never counts them.
            "tableKinds": colourings.MISS if name == colourings.TRUTH else len(chosen.labels),
        }

    def outlines(self, box: Box, colouring: str) -> bytes:
        self._require_small(box)
        return pack(layers.outlines(self._result, box, self._mpp, self._colouring(colouring)))

    def nucleus(self, number: int, box: Box) -> Json:
        """The row of a nucleus that touches `box`."""
        self._require_small(box)
        rows = self._result.nuclei(box)
        found = rows.filter(np.asarray(rows["id"]) == number).to_pylist()
        if not found:
            raise UsageError(f"Nucleus {number} does not lie there.")
        return {"row": lines.nucleus_row(found[0])}

    def _require_small(self, box: Box) -> None:
        if box.shape[1] * self._mpp[0] * box.shape[0] * self._mpp[1] > LARGEST_BOX_MM2 * 1e6:
            raise UsageError(f"Outlines are given for up to {LARGEST_BOX_MM2} mm² at a time.")

    def density(self, colouring: str | None, hidden: Collection[int]) -> Map:
        chosen, bounds = self._colouring(colouring) if colouring else None, self.pixels.bounds
        rgba, top = density.density_map(self._result, self._ground, bounds, self._mpp, chosen, hidden)
        return Map(_png(rgba), {"box": bounds, "title": density.TITLE, "ramp": _ramp(density.RAMP[::8], (0, top))})

    def left_out(self) -> Map:
        if self._left_out[0] is None:
            raise UsageError("These results hold no map of what was left out.")
        return self._left_out[0]

    @cached_property
    def _left_out(self) -> tuple[Map | None, dict[str, Colour]]:
        if self._ground is None:
            return None, {}
        rgba, (scale_x, scale_y), legend = layers.left_out(self._ground)
        return Map(_png(rgba), {"box": [0, 0, rgba.shape[1] * scale_x, rgba.shape[0] * scale_y]}), legend


def _png(rgba: NDArray[np.uint8]) -> bytes:
    return bytes(cv2.imencode(".png", cv2.cvtColor(rgba, cv2.COLOR_RGBA2BGRA))[1])


def _ramp(colours: list[Colour], span: tuple[float, float]) -> Json:
    return {"colours": [css(colour) for colour in colours], "ends": span_ends(span)}


def _place(place: layers.Place) -> Json:
    return {
        "kind": place.kind,
        "name": place.name,
        "colour": css(place.colour),
        "isLeftOut": place.is_left_out,
        "box": place.shape.bounds,
        "rings": [ring.round(1).ravel().tolist() for ring in place.rings],
    }
