"""The pictures and histograms of a slide's report, as plain data from which the page can be rebuilt."""

import base64
from typing import Any

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray

from wsiseg.geometry import Box, Pair
from wsiseg.measurements.registry import COLUMNS
from wsiseg.nuclei import stain
from wsiseg.results.summary import Summary
from wsiseg.results.table import OUTLINE, NucleusTable, rings_of
from wsiseg.results.tally import Tally
from wsiseg.segmentation.plan import NEAR_TISSUE, PEN, Survey
from wsiseg.segmentation.table import column
from wsiseg.slides.slide import Rgb, Slide, View

Picture = dict[str, Any]

OVERVIEW_PX = 900
THUMBNAIL_PX = 160
CROP_UM = 160
DOUBTFUL_BELOW = 0.5
HISTOGRAMS = ("area_um2", "circularity", "eccentricity", "haematoxylin_mean", "eosin_mean", "dab_mean")
RATIOS = ("Circularity", "Eccentricity")


def photograph(slide: Slide, survey: Survey, tally: Tally, summary: Summary) -> dict[str, Any]:
    """The pictures that need the slide's pixels. They are taken once, when it is segmented."""
    taken: dict[str, Any] = {"overview": overview(survey, tally, summary.unreadable_px)}
    if len(tally.table):
        taken["crops"], taken["stains"] = crops(slide, survey, tally)
    return taken


def draw(taken: dict[str, Any], tally: Tally, spacing_um: NDArray[np.float64], summary: Summary) -> dict[str, Any]:
    """The pictures, with all that follows from the table drawn anew. No slide is read."""
    outlined = [crop | _outlines(tally.table, Box(*crop["box"])) for crop in taken.get("crops", [])]
    density = density_map(tally) if summary.nuclei else None
    return taken | {"crops": outlined, "density": density, "histograms": histograms(tally, spacing_um)}


def jpeg(rgb: Rgb, quality: int = 85) -> bytes:
    return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(rgb), quality))


def picture(rgb: Rgb, box: Box, mpp: Pair) -> Picture:
    """An image of a level-0 box, with a scale bar of a round length."""
    width_um = box.shape[1] * mpp[0]
    bar_um = _round_down(width_um / 4)
    return {
        "image": "data:image/jpeg;base64," + base64.b64encode(jpeg(rgb)).decode(),
        "box": box,
        "aspect": round(width_um / (box.shape[0] * mpp[1]), 4),
        "bar_percent": round(100 * bar_um / width_um, 2),
        "bar": f"{bar_um / 1000:g} mm" if bar_um >= 1000 else f"{bar_um:g} µm",
    }


def _round_down(value: float) -> float:
    power = 10.0 ** np.floor(np.log10(value))
    return float(max(step for step in (1, 2, 5) if step * power <= value * 1.000001) * power)


def _shrunk(image: NDArray[Any], longest: int) -> Rgb:
    ratio = min(longest / max(image.shape[:2]), 1)
    size = max(round(image.shape[1] * ratio), 1), max(round(image.shape[0] * ratio), 1)
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)


def _shown(tally: Tally, image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    scale = tally.ground.cover.scale
    return image[tally.ground.shown.scale(1 / scale[0], 1 / scale[1]).within()]


def thumbnail(survey: Survey, tally: Tally) -> bytes:
    return jpeg(_shrunk(_shown(tally, survey.thumbnail), THUMBNAIL_PX), 80)


def overview(survey: Survey, tally: Tally, unreadable: list[Box]) -> Picture:
    """The slide with what was analysed outlined, the rest greyed, and pen in orange."""
    rgb, cover = _shrunk(_shown(tally, survey.thumbnail), OVERVIEW_PX), _shown(tally, survey.cover)
    cover = np.asarray(cv2.resize(cover, rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT), np.uint8)
    rgb = rgb.copy()
    for where, tint, share in ((cover < PEN, (150, 158, 170), 0.3), (cover == PEN, (245, 140, 20), 0.55)):
        rgb[where] = rgb[where] * (1 - share) + np.multiply(tint, share)
    rgb[cv2.morphologyEx((cover >= NEAR_TISSUE).view(np.uint8), cv2.MORPH_GRADIENT, np.ones((2, 2))) > 0] = 0, 130, 70
    return picture(rgb, tally.ground.shown, survey.plan.mpp) | {"unreadable": unreadable[:2000]}


def density_map(tally: Tally) -> Picture:
    density = cv2.GaussianBlur(tally.counts / tally.cell_mm2, (0, 0), 0.6)
    top = float(f"{max(np.percentile(density[tally.counts > 0], 99), 1):.2g}")
    size = _shrunk(_shown(tally, tally.ground.cover.kinds), OVERVIEW_PX // 2).shape[::-1]
    levels = cv2.resize((255 * density / top).clip(0, 255).astype(np.uint8), size, interpolation=cv2.INTER_LINEAR)
    rgb = np.asarray(cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS)[..., ::-1], np.uint8)
    return picture(rgb, tally.ground.shown, tally.ground.mpp) | {"top": top}


def crop_box(x: float, y: float, canvas: Box, mpp: Pair, side_um: float = CROP_UM) -> Box:
    """A square around a point, moved to lie on the canvas."""
    width, height = round(side_um / mpp[0]), round(side_um / mpp[1])
    left = max(min(round(x - width / 2), canvas.right - width), 0)
    top = max(min(round(y - height / 2), canvas.bottom - height), 0)
    return Box(left, top, left + width, top + height) & canvas


def crops(slide: Slide, survey: Survey, tally: Tally) -> tuple[list[Picture], list[Picture]]:
    """(dense, typical and doubtful areas, the first of them before and after normalisation)."""
    plan, counts, shown = survey.plan, tally.counts.ravel(), tally.ground.shown
    by_count = np.argsort(counts, kind="stable")[-np.count_nonzero(counts) :]
    median = counts[by_count[np.searchsorted(np.cumsum(counts[by_count]), counts.sum() / 2)]]
    rankings = {
        "Dense": -counts[by_count],
        "Typical": np.abs(counts[by_count] - median),
        "Doubtful": -(tally.doubts.ravel() / (counts + 3))[by_count],
    }
    found: list[Picture] = []
    stains: list[Picture] = []
    for title, ranking in [*rankings.items()] * (2 if len(by_count) > 250 else 1):
        for cell in by_count[np.argsort(ranking, kind="stable")][:200]:
            row, col = (np.array(divmod(cell, tally.counts.shape[1])) + 0.5) * shown.shape / tally.counts.shape
            box = crop_box(shown.left + col, shown.top + row, plan.canvas, plan.mpp)
            if all((box & other["box"]).empty for other in found):
                rgb = View(slide, (1, 1)).read(box, [])
                found.append(picture(rgb, box, plan.mpp) | {"title": title})
                if not stains and plan.normalises:
                    balanced = survey.read(slide, box, [], (1, 1))
                    after = stain.to_rgb(stain.normalised_density(balanced, plan.stain_matrix(balanced)))
                    stains = [picture(_shrunk(each, 400), box, plan.mpp) for each in (rgb, after)]
                break
    return found, stains


def _outlines(table: NucleusTable, box: Box) -> dict[str, str]:
    """SVG paths of the sure and the doubtful nuclei, from the box's corner."""
    nuclei = table.within(box, ["confidence", OUTLINE])
    starts, vertices = rings_of(nuclei[OUTLINE])
    numbers = list(map(str, (vertices - box[:2]).ravel().tolist()))
    paths = {"sure": "", "doubtful": ""}
    for start, end, confidence in zip(starts, starts[1:], column(nuclei, "confidence"), strict=False):
        paths["doubtful" if confidence < DOUBTFUL_BELOW else "sure"] += (
            f"M{' '.join(numbers[2 * start : 2 * end - 2])}Z"
        )
    return paths


def histograms(tally: Tally, spacing_um: NDArray[np.float64]) -> list[Picture]:
    """Each has four round intervals of ten bars; the end bars take what lies beyond."""
    series = {COLUMNS[name].heading: tally.sample[name][~np.isnan(tally.sample[name])] for name in HISTOGRAMS}
    series["Nearest neighbour, µm"] = spacing_um
    drawn = []
    for title, values in series.items():
        if len(values):
            low, high = (0, 1) if title in RATIOS else np.percentile(values, [0.5, 99])
            base = _round_down(max(high - low, 0.01) / 4)
            steps = (base * factor for factor in (1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 10))
            step = next(step for step in steps if (np.floor(low / step) + 4) * step >= high)
            ticks = (np.floor(low / step) + np.arange(5)) * step
            bars = np.histogram(values.clip(ticks[0], ticks[-1]), 40, (ticks[0], ticks[-1]))[0]
            drawn.append(
                {
                    "title": title,
                    "bars": np.round(bars / bars.max(), 3).tolist(),
                    "ticks": [f"{tick + 0:.4g}" for tick in ticks],
                    "median": f"{np.median(values):.3g}",
                }
            )
    return drawn
