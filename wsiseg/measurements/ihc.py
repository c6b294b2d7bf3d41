"""DAB in each nucleus and in a ring around it, and the grade that follows from it."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wsiseg.measurements.grading import Grading
from wsiseg.measurements.inputs import Values, Window
from wsiseg.measurements.staining import Lookup, lookups, stain_means
from wsiseg.nuclei.jit import jit

RING_UM = 2.0


def dab(window: Window) -> Values:
    haematoxylin, brown = lookups("ihc")
    nuclei = window.rgb, window.found.labels, window.chosen, window.boxes
    # With a tenth of a pixel to spare, the ring is the same at 0.499 and at 0.504 µm/px.
    radius_um = RING_UM + 0.1 * window.mpp[0]
    reach = int(radius_um / window.mpp[1])
    heights_um = np.arange(-reach, reach + 1) * window.mpp[1]
    half_widths = (np.sqrt(radius_um**2 - heights_um**2) / window.mpp[0]).astype(np.int64)
    return {
        "dab_mean": stain_means(*nuclei, haematoxylin, brown)[:, 2],
        "dab_ring_mean": _ring_means(*nuclei, brown, half_widths),
    }


@jit
def _ring_means(
    rgb: NDArray[np.uint8],
    labels: NDArray[np.int32],
    chosen: NDArray[np.intp],
    boxes: NDArray[np.int64],
    stain: Lookup,
    half_widths: NDArray[np.int64],
) -> NDArray[np.float64]:
    """The mean over what no nucleus covers, of each nucleus grown by a disc whose rows have these half-widths."""
    height, width = labels.shape
    reach, means = len(half_widths) // 2, np.empty(len(chosen))
    firsts, ends = np.empty(height, np.int64), np.empty(height, np.int64)
    for i in range(len(chosen)):
        top, bottom = max(boxes[i, 1] - reach, 0), min(boxes[i, 3] + reach, height)
        for row in range(top, bottom):
            firsts[row], ends[row] = width, 0
        for y in range(boxes[i, 1], boxes[i, 3]):
            first, end = width, 0
            for x in range(boxes[i, 0], boxes[i, 2]):
                if labels[y, x] == chosen[i]:
                    first, end = min(first, x), x + 1
            for row in range(max(y - reach, 0), min(y + reach + 1, height) if end else 0):
                spare = half_widths[row - y + reach]
                firsts[row], ends[row] = min(firsts[row], first - spare), max(ends[row], end + spare)
        count, total = 0, 0.0
        for y in range(top, bottom):
            for x in range(max(firsts[y], 0), min(ends[y], width)):
                if not labels[y, x]:
                    count += 1
                    total += stain[0, rgb[y, x, 0]] + stain[1, rgb[y, x, 1]] + stain[2, rgb[y, x, 2]]
        means[i] = total / count if count else np.nan
    return means


def positivity(source: tuple[pa.RecordBatch, Grading]) -> Values:
    """How many thresholds a nucleus's DAB reaches."""
    nuclei, grading = source
    amount = nuclei[grading.column].to_numpy(zero_copy_only=False)
    grade = np.searchsorted(np.array(grading.thresholds, np.float32), amount, side="right")
    return {"positivity": np.where(np.isnan(amount), np.nan, grade)}
