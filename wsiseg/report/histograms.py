"""The histograms of a slide's report. Heights and places are shares of the plot's height and width."""

import numpy as np
from numpy.typing import NDArray

from wsiseg.measurements.grading import Grading
from wsiseg.measurements.registry import COLUMNS
from wsiseg.report.frames import Picture
from wsiseg.report.ticks import ticks
from wsiseg.results.tally import Tally

SHOWN = ("area_um2", "circularity", "eccentricity", "haematoxylin_mean", "eosin_mean", "confidence")
FROM_0_TO_1 = ("circularity", "eccentricity", "confidence")
BARS = 40
DAB_BARS = 80


def _known(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return values[~np.isnan(values)]


def _histogram(title: str, values: NDArray[np.float64], axis: list[float], bars: int) -> Picture:
    """The end bars take what lies beyond the axis."""
    counts = np.histogram(values.clip(axis[0], axis[-1]), bars, (axis[0], axis[-1]))[0]
    return {
        "title": title,
        "bars": np.round(counts / counts.max(), 5).tolist(),
        "ticks": [f"{tick + 0:g}" for tick in axis],
        "median": f"{np.median(values):.3g}",
    }


def histograms(tally: Tally, spacing_um: NDArray[np.float64]) -> list[Picture]:
    series = [(COLUMNS[name].heading, _known(tally.sample[name]), name in FROM_0_TO_1) for name in SHOWN]
    series.insert(3, ("Nearest neighbour, µm", spacing_um, False))
    drawn = []
    for title, values, is_ratio in series:
        if len(values):
            low, high = (0, 1) if is_ratio else np.percentile(values, [0.5, 99]).tolist()
            drawn.append(_histogram(title, values, ticks(low, high), BARS))
    return drawn


def dab_histogram(tally: Tally, grading: Grading) -> Picture | None:
    """With `cuts` at the thresholds. Heights are square roots, or the negative nuclei would flatten the rest."""
    values = _known(tally.sample[grading.column])
    if not len(values):
        return None
    axis = ticks(0, max(float(np.percentile(values, 99.5)), 1.25 * grading.thresholds[-1]), 8)
    drawn = _histogram(COLUMNS[grading.column].heading, values, axis, DAB_BARS)
    cuts = [round(threshold / axis[-1], 4) for threshold in grading.thresholds]
    return drawn | {"bars": np.sqrt(drawn["bars"]).round(3).tolist(), "cuts": cuts}
