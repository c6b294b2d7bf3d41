"""Scores models through `wsiseg run`.

`python -m benchmarks.accuracy MODEL...` uses the validation images. With `--test` it runs `monuseg-test` and, for a
typed model, `brca-m2c`'s test images, and records the scores for `wsiseg models`: do that once for finished weights,
and choose nothing by it.
"""

import csv
import json

import typer

from benchmarks.measure import WSISEG, fresh, measure
from benchmarks.slides import SHARED
from wsiseg.evaluation.confusion import MISSED, Confusion, pooled, pooled_scores
from wsiseg.evaluation.scores import mean_scores
from wsiseg.inputs.labelled import find_labelled
from wsiseg.models.card import BUNDLED, TEST_SCORES, find_model
from wsiseg.results.ledger import read_ledger

OUTLINED = ("nuclei/monuseg-train", "nuclei/tnbc", "nuclei/consep", "nuclei/nuinsseg")
TYPED = ("points/brca-m2c", "points/monusac")
SHOWN = ("aji", "pq", "f1", "dice", "jaccard", "detection_f1", "mean_f", "type_accuracy")


def scores_on(folder: str, split: str, options: list[str]) -> dict[str, float]:
    items = [item for item in find_labelled(SHARED / folder, None, None) if item.split == split]
    (work := fresh("accuracy")).mkdir(parents=True)
    with (work / "index.csv").open("w") as file:
        rows = ((item.image, item.labels, item.classes or "", item.mpp) for item in items)
        csv.writer(file).writerows([("image", "labels", "classes", "mpp"), *rows])
    measure(*WSISEG, "run", work / "index.csv", "-o", work / "results", *options)
    summaries = [row.summary for row in read_ledger(work / "results")]
    confusions = [Confusion.of_matrix(summary.confusion, summary.types) for summary in summaries]
    scores = (mean_scores(each.scores for each in summaries) if "nuclei" in folder else {}) | pooled_scores(confusions)
    if stromal := pooled(confusions).matrix().get("stromal"):
        scores["stromal_found"] = 1 - stromal[MISSED] / sum(stromal.values())
    return scores


def main(models: list[str], test: bool = False, refine: bool = False) -> None:
    for name in models:
        model, split = find_model(name), "test" if test else "validation"
        typed = TYPED if model.card.types else ()
        folders = ("nuclei/monuseg-test", *typed[:1]) if test else (*OUTLINED, *typed)
        by_set = {}
        for folder in folders:
            scores = scores_on(folder, split, ["--model", name, *["--refine"] * refine])
            by_set[f"{split} images of {folder.partition('/')[2]}"] = {
                key: round(each, 4) for key, each in scores.items()
            }
            shown = (
                key for key in scores if key in SHOWN or key.startswith("f_") or key.endswith(("_error", "_found"))
            )
            print(f"{name} on {folder}:", ", ".join(f"{key} {scores[key]:.4f}" for key in shown), flush=True)
        if test and name in BUNDLED and not refine:
            current = {find_model(each).checksum for each in BUNDLED}
            recorded = {key: each for key, each in json.loads(TEST_SCORES.read_bytes()).items() if key in current}
            TEST_SCORES.write_text(json.dumps(recorded | {model.checksum: by_set}, indent=1) + "\n")


if __name__ == "__main__":
    typer.run(main)
