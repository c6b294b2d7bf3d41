"""Amounts of stain: base-10 optical density against the slide's glass, unmixed with QuPath's default vectors."""

import numpy as np
from numpy.typing import NDArray

from wsiseg.measurements.inputs import Values, Window
from wsiseg.nuclei.assay import Assay
from wsiseg.nuclei.jit import jit
from wsiseg.nuclei.stain import BACKGROUND, basis

HAEMATOXYLIN = (0.651, 0.701, 0.290)
EOSIN = (0.216, 0.801, 0.558)
DAB = (0.269, 0.568, 0.778)
DENSITY = np.log10(BACKGROUND / np.arange(256).clip(1))

# (3, 256): what each value of red, green and blue adds to a pixel's amount of one stain.
Lookup = NDArray[np.float32]


def lookups(assay: Assay) -> tuple[Lookup, Lookup]:
    """(haematoxylin, the second stain: eosin or DAB)."""
    unmix = np.linalg.inv(basis(HAEMATOXYLIN, EOSIN if assay == "he" else DAB))
    return np.outer(unmix[0], DENSITY).astype(np.float32), np.outer(unmix[1], DENSITY).astype(np.float32)


def stains(window: Window) -> Values:
    """The mean and standard deviation of haematoxylin and of the second stain."""
    first, second = lookups(window.assay)
    means = stain_means(window.rgb, window.found.labels, window.chosen, window.boxes, first, second)
    haematoxylin, haematoxylin_square, eosin, eosin_square = means.T
    return {
        "haematoxylin_mean": haematoxylin,
        "haematoxylin_std": np.sqrt((haematoxylin_square - haematoxylin**2).clip(0)),
        "eosin_mean": eosin,
        "eosin_std": np.sqrt((eosin_square - eosin**2).clip(0)),
    }


def red_over_green(window: Window) -> NDArray[np.float64]:
    """Each nucleus's red density over its green, which tells ink from stain."""
    return _red_over_green(window.rgb, window.found.labels, window.chosen, window.boxes, DENSITY)


@jit
def _red_over_green(
    rgb: NDArray[np.uint8],
    labels: NDArray[np.int32],
    chosen: NDArray[np.intp],
    boxes: NDArray[np.int64],
    density: NDArray[np.float64],
) -> NDArray[np.float64]:
    ratios = np.empty(len(chosen))
    for i in range(len(chosen)):
        red = green = 0.0
        for y in range(np.uintp(boxes[i, 1]), np.uintp(boxes[i, 3])):
            for x in range(np.uintp(boxes[i, 0]), np.uintp(boxes[i, 2])):
                is_own = labels[y, x] == chosen[i]
                red, green = red + is_own * density[rgb[y, x, 0]], green + is_own * density[rgb[y, x, 1]]
        ratios[i] = red / max(green, 1e-6)
    return ratios


@jit
def stain_means(
    rgb: NDArray[np.uint8],
    labels: NDArray[np.int32],
    chosen: NDArray[np.intp],
    boxes: NDArray[np.int64],
    first: Lookup,
    second: Lookup,
) -> NDArray[np.float64]:
    """(n, 4): the means of the first stain, of its square, of the second stain, and of its square."""
    means = np.empty((len(chosen), 4))
    for i in range(len(chosen)):
        count, sum_a, square_a, sum_b, square_b = 0, 0.0, 0.0, 0.0, 0.0
        for y in range(np.uintp(boxes[i, 1]), np.uintp(boxes[i, 3])):
            for x in range(np.uintp(boxes[i, 0]), np.uintp(boxes[i, 2])):
                if labels[y, x] == chosen[i]:
                    red, green, blue = rgb[y, x, 0], rgb[y, x, 1], rgb[y, x, 2]
                    a = np.float64(first[0, red] + first[1, green] + first[2, blue])
                    b = np.float64(second[0, red] + second[1, green] + second[2, blue])
                    count += 1
                    sum_a, square_a, sum_b, square_b = sum_a + a, square_a + a * a, sum_b + b, square_b + b * b
        means[i, 0], means[i, 1] = sum_a / count, square_a / count
        means[i, 2], means[i, 3] = sum_b / count, square_b / count
    return means
