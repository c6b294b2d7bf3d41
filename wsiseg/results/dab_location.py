"""Where a slide's DAB lies. A marker of membranes or cytoplasm has no nuclear index worth reporting."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from wsiseg.geometry import Box
from wsiseg.measurements.ihc import RING_UM
from wsiseg.measurements.staining import lookups
from wsiseg.nuclei.glass import balance
from wsiseg.results.flags import KINDS
from wsiseg.results.mask import read_mask
from wsiseg.results.summary import DAB_OUTSIDE, DAB_OUTSIDE_PERCENT, Summary
from wsiseg.results.table import NucleusTable
from wsiseg.segmentation.plan import TISSUE, Survey
from wsiseg.segmentation.table import column
from wsiseg.slides.slide import Rgb, Slide

PATCHES = 32
PATCH_UM = 80
STAINED_DENSITY = 0.2
TRACE_DENSITY = 0.1
# With less of the brownest places stained than this, there is no telling.
MIN_STAINED_SHARE = 0.01
# Of 35 Ki-67 validation fields none is above this, and two are above 50.
MOSTLY_PERCENT = 60


def _dab(rgb: Rgb) -> NDArray[np.float32]:
    red, green, blue = lookups("ihc")[1]
    return np.asarray(red[rgb[..., 0]] + green[rgb[..., 1]] + blue[rgb[..., 2]])


def _brown_places(survey: Survey) -> list[Box]:
    """Level-0 squares, each the likelier to be chosen the more DAB the thumbnail shows in it."""
    plan, side = survey.plan, round(PATCH_UM / survey.plan.mpp[0])
    step = max(survey.cover.shape) // 1024 + 1
    y, x = (step * places for places in np.nonzero(survey.cover[::step, ::step] == TISSUE))
    if not len(x):
        return []
    weights = np.cumsum(_dab(balance(survey.thumbnail[y, x][None], plan.glass))[0].clip(0.01), dtype=np.float64)
    # Golden-ratio steps, since even ones would fall into line with the slide's rows.
    chosen = np.searchsorted(weights, np.arange(1, PATCHES + 1) * (np.sqrt(5) - 1) / 2 % 1 * weights[-1])
    corners = (np.c_[x[chosen], y[chosen]] * plan.thumbnail_scale).astype(int) // side * side
    return [Box(left, top, left + side, top + side) & plan.canvas for left, top in np.unique(corners, axis=0).tolist()]


def _stained_nuclei(table: NucleusTable) -> NDArray[np.uint8]:
    """By id, 1 for a nucleus that has DAB of its own: at least a trace, and no less than its ring."""
    rows = table.read(["dab_mean", "dab_ring_mean"])
    own, around = column(rows, "dab_mean"), np.nan_to_num(column(rows, "dab_ring_mean"))
    return np.concatenate([[0], own >= around.clip(TRACE_DENSITY)]).astype(np.uint8)


def dab_outside_percent(slide: Slide, survey: Survey, table: NucleusTable, mask: Path) -> float | None:
    """The share of the DAB in the analysed tissue's brownest places that is not in or beside a stained nucleus."""
    plan, pixels, stained, total, outside = survey.plan, 0, 0, 0.0, 0.0
    is_stained, reach = _stained_nuclei(table), round(RING_UM / (plan.mpp[0] * plan.scale[0]))
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1,) * 2)
    for box in _brown_places(survey):
        seen = box.scale(1 / plan.scale[0], 1 / plan.scale[1])
        x = (np.arange(seen.left, seen.right) + 0.5) * plan.scale[0]
        y = (np.arange(seen.top, seen.bottom) + 0.5) * plan.scale[1]
        rows = (y / plan.thumbnail_scale[1]).astype(int).clip(0, survey.cover.shape[0] - 1)
        columns = (x / plan.thumbnail_scale[0]).astype(int).clip(0, survey.cover.shape[1] - 1)
        dab = _dab(survey.read(slide, seen, [])) * (survey.cover[np.ix_(rows, columns)] == TISSUE)
        dab[dab < STAINED_DENSITY] = 0
        nuclei = is_stained[read_mask(mask, plan.canvas, box)]
        nuclei = cv2.dilate(cv2.resize(nuclei, seen.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT), disc)
        pixels, stained = pixels + dab.size, stained + int(np.count_nonzero(dab))
        total, outside = total + float(dab.sum()), outside + float(dab[nuclei == 0].sum())
    return round(100 * outside / total, 1) if stained > MIN_STAINED_SHARE * pixels else None


def flag_dab_outside(summary: Summary) -> None:
    """Raise or drop the flag, by the summary's figure and by where it reads DAB."""
    summary.flags = {name: words for name, words in summary.flags.items() if name != DAB_OUTSIDE}
    percent = summary.figures.get(DAB_OUTSIDE_PERCENT) or 0
    if summary.dab and summary.dab.place == "nucleus" and percent > MOSTLY_PERCENT:
        summary.flags[DAB_OUTSIDE] = (
            f"{percent:.0f}% of the DAB lies outside nuclei, so a nuclear index says little. {KINDS[DAB_OUTSIDE][1]}"
        )
