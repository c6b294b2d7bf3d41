"""Ki-67 fields through `wsiseg run`: `python -m benchmarks.ihc [--test] [--no-scanners] [-- OPTIONS FOR RUN]`.

Points are paired one to one within 4 µm. Indices are compared on images with 50 or more tumour cells.
"""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, NamedTuple

import cv2
import numpy as np
import typer

from benchmarks.measure import WSISEG, fresh, measure
from benchmarks.slides import SHARED
from wsiseg.evaluation.pairing import pair
from wsiseg.results.ledger import read_ledger
from wsiseg.results.result import Result

SETS = ("bcdata", "shidc")
RADIUS_UM = 4
MIN_TUMOUR_CELLS = 50


class Field(NamedTuple):
    """`xy` are the labelled tumour cells, in µm."""

    name: str
    source: str
    rgb: np.ndarray
    mpp: float
    xy: np.ndarray
    positive: np.ndarray


def fields(split: str) -> list[Field]:
    found = []
    for source in SETS:
        folder = SHARED / "points" / source
        for item in csv.DictReader((folder / "index.csv").read_text().splitlines()):
            if item["split"] == split:
                points = list(csv.DictReader((folder / item["points"]).read_text().splitlines()))
                tumour, mpp = [point for point in points if point["class"] != "TIL"], float(item["mpp"])
                xy = np.array([(float(point["x"]), float(point["y"])) for point in tumour]).reshape(-1, 2) * mpp
                positive = np.array([point["class"] == "positive" for point in tumour], bool)
                rgb = cv2.imread(str(folder / item["image"]), cv2.IMREAD_COLOR_RGB)
                found.append(Field(f"{source}-{Path(item['image']).stem}.png", source, rgb, mpp, xy, positive))
    return found


def _recoloured(gains: tuple[float, ...], gamma: float, saturation: float) -> Callable[[Field], Field]:
    def change(field: Field) -> Field:
        rgb = (field.rgb / 255) ** gamma
        grey = rgb.mean(2, keepdims=True)
        rgb = (grey + saturation * (rgb - grey)) * gains
        return field._replace(rgb=np.rint(255 * rgb.clip(0, 1)).astype(np.uint8))

    return change


def _focused(amount: float) -> Callable[[Field], Field]:
    """-1 blurs by 0.5 µm, and 1 sharpens by as much."""

    def change(field: Field) -> Field:
        blurred = cv2.GaussianBlur(field.rgb, (0, 0), 0.5 / field.mpp)
        return field._replace(rgb=cv2.addWeighted(field.rgb, 1 + amount, blurred, -amount, 0))

    return change


def _at_20x(field: Field) -> Field:
    ratio = field.mpp / 0.46
    return field._replace(rgb=cv2.resize(field.rgb, None, fx=ratio, fy=ratio, interpolation=cv2.INTER_AREA), mpp=0.46)


SCANNERS = {
    "warm and vivid": _recoloured((1, 0.97, 0.9), 1.15, 1.25),
    "cool and flat": _recoloured((0.94, 0.99, 1.05), 0.87, 0.8),
    "blurred": _focused(-1),
    "sharpened": _focused(1),
    "0.46 µm/px": _at_20x,
}


def run(given: list[Field], options: list[str]) -> list[Result]:
    folder = fresh("ihc")
    folder.mkdir(parents=True)
    for field in given:
        cv2.imwrite(str(folder / field.name), field.rgb[..., ::-1])
    (folder / "manifest.csv").write_text("slide,mpp\n" + "".join(f"{each.name},{each.mpp}\n" for each in given))
    measure(*WSISEG, "run", folder / "manifest.csv", "-o", folder / "results", *options)
    results = {row.path.name: Result(row.folder, row.summary) for row in read_ledger(folder / "results")}
    return [results[field.name] for field in given]


def indices(given: list[Field], results: list[Result], figure: str) -> np.ndarray:
    """Of the images that have tumour cells enough; NaN where the run gave none."""
    judged = [result for field, result in zip(given, results, strict=True) if len(field.xy) >= MIN_TUMOUR_CELLS]
    return np.array([result.summary.figures[figure] for result in judged], float)


def accuracy(given: list[Field], results: list[Result]) -> str:
    positive, is_found, is_right = [], [], []
    for field, result in zip(given, results, strict=True):
        x, y, grade = (each.to_numpy() for each in result.table(["x_px", "y_px", "positivity"]).columns)
        true, found = pair(field.xy, np.c_[x, y] * field.mpp, RADIUS_UM)
        positive += field.positive.tolist()
        is_found += np.isin(np.arange(len(field.xy)), true).tolist()
        is_right += np.where(field.positive[true], grade[found] > 0, grade[found] == 0).tolist()
    words = [
        f"{len(given)} images, {sum(result.summary.assay != 'ihc' for result in results)} not taken for IHC",
        f"positives found {np.compress(positive, is_found).mean():.1%}",
        f"negatives found {np.compress(np.logical_not(positive), is_found).mean():.1%}",
        f"called rightly {np.mean(is_right):.1%}",
    ]
    labelled = [100 * field.positive.mean() for field in given if len(field.xy) >= MIN_TUMOUR_CELLS]
    for figure in ("positive_percent_epithelial", "positive_percent"):
        errors = indices(given, results, figure) - labelled
        if len(known := errors[~np.isnan(errors)]):
            words.append(
                f"{figure} off by {np.abs(known).mean():.1f} (bias {known.mean():+.1f}, {len(known)} of {len(errors)})"
            )
    return "; ".join(words)


def change(given: list[Field], before: list[Result], after: list[Result]) -> str:
    counts = np.array([[result.summary.nuclei for result in results] for results in (before, after)])
    figure = "positive_percent_epithelial" if before[0].summary.types else "positive_percent"
    shifts = indices(given, after, figure) - indices(given, before, figure)
    return (
        f"count {counts[1].sum() / counts[0].sum() - 1:+.1%} "
        f"(each image's by {np.abs(counts[1] / counts[0].clip(1) - 1).mean():.1%}); "
        f"{figure} {np.nanmean(shifts):+.1f} (each image's by {np.nanmean(np.abs(shifts)):.1f})"
    )


def main(
    options: Annotated[list[str] | None, typer.Argument()] = None, test: bool = False, scanners: bool = True
) -> None:
    given = fields("test" if test else "validation")
    copies = {title: [scan(field) for field in given] for title, scan in SCANNERS.items() if scanners}
    renamed = [each._replace(name=f"{k}-{each.name}") for k, copy in enumerate(copies.values()) for each in copy]
    results, count = run(given + renamed, options or []), len(given)
    for source in SETS:
        own = [index for index, field in enumerate(given) if field.source == source]
        print(f"{source}: {accuracy([given[index] for index in own], [results[index] for index in own])}")
    print(f"together: {accuracy(given, results[:count])}")
    for number, title in enumerate(copies, 1):
        print(f"{title}: {change(given, results[:count], results[number * count : (number + 1) * count])}")


if __name__ == "__main__":
    typer.run(main)
