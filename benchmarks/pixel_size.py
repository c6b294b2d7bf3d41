"""How often a wrong pixel size is caught on labelled fields: `python -m benchmarks.pixel_size [--split test]`."""

import csv
import time
from collections import Counter
from collections.abc import Iterator

import cv2
import numpy as np
import typer

from benchmarks.slides import SHARED
from wsiseg.models.card import find_model
from wsiseg.segmentation.method import Method
from wsiseg.segmentation.scale_check import judge
from wsiseg.segmentation.survey import survey
from wsiseg.segmentation.whole import segmenter_for
from wsiseg.settings import Settings
from wsiseg.slides.arrays import array_slide

# The claimed size over the true one.
ERRORS = (1 / 4, 1 / 2, 1, 2, 4)


def fields(split: str, each: int) -> Iterator[tuple[str, np.ndarray, float]]:
    """(set, pixels, true pixel size) of up to `each` images of every set. "other" is every split but "test"."""
    for index in sorted(SHARED.glob("*/*/index.csv")):
        with index.open() as file:
            rows = [row for row in csv.DictReader(file) if (row["split"] == "test") == (split == "test")]
        for place in np.unique(np.linspace(0, len(rows) - 1, each if rows else 0).astype(int)):
            rgb = cv2.imread(str(index.parent / rows[place]["image"]), cv2.IMREAD_COLOR_RGB)
            yield index.parent.name, rgb, float(rows[place]["mpp"])


def main(split: str = "other", each: int = 20, model: str = "compact") -> None:
    found = find_model(model)
    segmenter, method = segmenter_for(found, "cpu", 1), Method.of(found, Settings())
    tally: dict[str, Counter[tuple[float, str]]] = {"all": Counter()}
    for name, rgb, mpp in fields(split, each):
        slide = array_slide(name, "numpy", [rgb], "YXC")
        for error in ERRORS:
            surveyed = survey(slide, ((mpp * error,) * 2, "option"), found.card, method)
            start = time.process_time()
            verdict = judge(slide, surveyed, segmenter)
            outcome = {"fields": 1, "flagged": verdict.factor != 1, "right": verdict.factor * error == 1}
            outcome |= {"refused": verdict.is_clear, "seconds": time.process_time() - start}
            for counts in (tally["all"], tally.setdefault(name, Counter())):
                counts.update({(error, key): value + 0 for key, value in outcome.items()})
    print("Percent flagged / given the right size / refused, when the claimed size is the true one times:")
    print(f"{'':20}", *(f"{error:>13g}" for error in ERRORS))
    for name, counts in tally.items():
        total = counts[1, "fields"]
        cells = (
            "/".join(f"{100 * counts[e, key] / total:.0f}" for key in ("flagged", "right", "refused")) for e in ERRORS
        )
        print(f"{name:15}{total:5}", *(f"{cell:>13}" for cell in cells))
    print(f"A right size takes {1000 * tally['all'][1, 'seconds'] / tally['all'][1, 'fields']:.0f} ms to check.")


if __name__ == "__main__":
    typer.run(main)
