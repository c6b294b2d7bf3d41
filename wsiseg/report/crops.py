"""Close views of a slide: a few telling areas and the hot spot, with their nuclei outlined."""

from collections import defaultdict
from math import ceil

import cv2
import numpy as np

from wsiseg.geometry import Box
from wsiseg.nuclei import stain
from wsiseg.report.frames import CROP_UM, Picture, crop_box, frame, picture, ring_path, shrunk
from wsiseg.report.maps import regions_in
from wsiseg.results.ground import Ground
from wsiseg.results.summary import HotSpot
from wsiseg.results.table import OUTLINE, rings_of
from wsiseg.results.tally import Tally
from wsiseg.segmentation.plan import Survey
from wsiseg.slides.slide import Slide, View

DOUBTFUL_BELOW = 0.5
# A slide with more cells of the density grid than this has two areas of each kind.
CELLS_FOR_TWO = 250
CANDIDATES = 200
STAIN_PX = 400
# A wider hot spot is shown by its middle.
WIDEST_HOT_SPOT_UM = 640
HOT_SPOT_PX = 1300


def areas(slide: Slide, tally: Tally) -> list[Picture]:
    """Dense, typical and doubtful areas that do not overlap."""
    ground, own = tally.ground, tally.counts.ravel()
    # For each cell of the grid, the sums over a crop that is centred on it.
    cells = (2 * round((CROP_UM / 1000 / tally.cell_mm2**0.5 - 1) / 2) + 1,) * 2
    counts, doubts = (cv2.boxFilter(grid, -1, cells, normalize=False).ravel() for grid in (tally.counts, tally.doubts))
    by_count = np.flatnonzero(own)[np.argsort(counts[own > 0], kind="stable")]
    median = counts[by_count[np.searchsorted(np.cumsum(own[by_count]), own.sum() / 2)]]
    rankings = {
        "Dense": -counts[by_count],
        "Typical": np.abs(counts[by_count] - median),
        "Doubtful": -(doubts / (counts + 10))[by_count],
    }
    found: list[Picture] = []
    for title, ranking in [*rankings.items()] * (2 if len(by_count) > CELLS_FOR_TWO else 1):
        for cell in by_count[np.argsort(ranking, kind="stable")][:CANDIDATES]:
            y, x = (np.array(divmod(cell, tally.counts.shape[1])) + 0.5) * ground.shown.shape / tally.counts.shape
            box = crop_box(ground.shown.left + x, ground.shown.top + y, ground.canvas, ground.mpp)
            if all((box & other["box"]).empty for other in found):
                found.append(picture(View(slide, (1, 1)).read(box, []), box, ground.mpp) | {"title": title})
                break
    return found


def normalised(slide: Slide, survey: Survey, box: Box) -> Picture:
    """A box after stain normalisation."""
    balanced = shrunk(survey.read(slide, box, [], (1, 1)), STAIN_PX)
    after = stain.to_rgb(stain.normalised_density(balanced, survey.plan.stain_matrix(balanced)))
    return picture(after, box, survey.plan.mpp)


def _around(spot: HotSpot, ground: Ground, diameters: float) -> Box:
    side_um = np.clip(2 * spot.radius_um * diameters, CROP_UM, WIDEST_HOT_SPOT_UM)
    return crop_box(spot.x_px, spot.y_px, ground.canvas, ground.mpp, side_um)


def photograph_hot_spot(slide: Slide, ground: Ground, spot: HotSpot) -> Picture:
    """With a margin, in which other thresholds may yet move the hot spot."""
    box = _around(spot, ground, 1.3)
    step = ceil(max(box.shape) / HOT_SPOT_PX)
    view = View(slide, (step, step))
    window = box.scale(1 / view.scale[0], 1 / view.scale[1])
    return picture(view.read(window, []), window.scale(*view.scale), ground.mpp)


def hot_spot(spot: HotSpot, photograph: Picture | None, tally: Tally) -> Picture:
    """The hot spot on its photograph. If it has left that, its nuclei are drawn from the table alone."""
    ground, needed = tally.ground, _around(spot, tally.ground, 1)
    if photograph and needed & Box(*photograph["box"]).grow(1) == needed:
        return outlined(photograph, tally)
    return outlined(frame(_around(spot, ground, 1.1), ground.mpp), tally)


def outlined(crop: Picture, tally: Tally) -> Picture:
    """A crop with the regions in it, and an SVG path for each kind of nucleus."""
    box = Box(*crop["box"])
    nuclei = tally.table.within(box, ["cell_type", "positivity", "confidence", OUTLINE])
    starts, vertices = rings_of(nuclei[OUTLINE])
    vertices = vertices - box[:2]
    is_doubtful = (np.asarray(nuclei["confidence"]) < DOUBTFUL_BELOW).tolist()
    kinds = zip(nuclei["cell_type"].to_pylist(), nuclei["positivity"].to_pylist(), is_doubtful, strict=True)
    rings = defaultdict(list)
    for start, end, kind in zip(starts, starts[1:], kinds, strict=False):
        rings[kind].append(ring_path(vertices[start:end]))
    outlines = [
        {"type": cell_type, "grade": grade, "is_doubtful": doubtful, "path": "".join(paths)}
        for (cell_type, grade, doubtful), paths in rings.items()
    ]
    return crop | {"outlines": outlines, "regions": regions_in(tally.ground, box)}
