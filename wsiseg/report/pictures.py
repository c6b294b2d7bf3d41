"""All that a slide's report shows, as plain data (`report.json`) from which the page can be built again."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wsiseg.report import crops, histograms, ladder, maps
from wsiseg.results.summary import Summary
from wsiseg.results.tally import Tally
from wsiseg.segmentation.plan import Survey
from wsiseg.slides.slide import Slide


def thumbnail(survey: Survey, tally: Tally) -> bytes:
    return maps.thumbnail(survey, tally.ground)


def photograph(slide: Slide, survey: Survey, tally: Tally, summary: Summary) -> dict[str, Any]:
    """The pictures that need the slide's pixels. They are taken once, when it is segmented."""
    taken: dict[str, Any] = {"overview": maps.overview(survey, tally.ground, summary.unreadable_px)}
    if not len(tally.table):
        return taken
    taken["crops"] = crops.areas(slide, tally)
    if survey.plan.normalises:
        taken["normalised"] = crops.normalised(slide, survey, taken["crops"][0]["box"])
    if summary.dab:
        taken["ladder"] = ladder.photograph(slide, tally, summary.dab)
    if summary.hot_spot:
        taken["hot_spot_photograph"] = crops.photograph_hot_spot(slide, tally.ground, summary.hot_spot)
    return taken


def draw(taken: dict[str, Any], tally: Tally, spacing_um: NDArray[np.float64], summary: Summary) -> dict[str, Any]:
    """The pictures, with all that follows from the table drawn anew. No slide is read."""
    ground, dab, spot = tally.ground, summary.dab, summary.hot_spot
    return taken | {
        "regions": maps.regions_in(ground, ground.shown),
        "region_names": maps.region_names(ground),
        "array": maps.array_map(ground),
        "density": maps.density_map(tally) if summary.nuclei else None,
        "crops": [crops.outlined(crop, tally) for crop in taken.get("crops", [])],
        "histograms": histograms.histograms(tally, spacing_um),
        "dab": dab and histograms.dab_histogram(tally, dab),
        "examples": dab and ladder.examples(taken.get("ladder", []), tally, dab),
        "hot_spot": spot and crops.hot_spot(spot, taken.get("hot_spot_photograph"), tally),
    }
