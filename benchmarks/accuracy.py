"""Scores models.

`python -m benchmarks.accuracy MODEL...` uses the validation images. With `--test` it runs `monuseg-test`, and records
the scores for `wsiseg models`: do that once for finished weights, and choose nothing by it.
"""

import json

import typer

import wsiseg
from benchmarks.labelled import at_20x, row, validation
from benchmarks.measure import WSISEG, fresh, measure
from benchmarks.slides import SHARED
from wsiseg.evaluation.scores import Overlaps, mean_scores
from wsiseg.models.card import BUNDLED, TEST_SCORES, find_model
from wsiseg.results.ledger import read_ledger


def main(models: list[str], test: bool = False, refine: bool = False) -> None:
    if test:
        for model in models:
            score_on_test(model, refine)
        return
    sets = {name: validation(name) for name in ("monuseg-train", "tnbc", "consep", "nuinsseg")}
    sets["monuseg-train at 20x"] = list(map(at_20x, sets["monuseg-train"]))
    for model in models:
        for name, examples in sets.items():
            found = (wsiseg.segment(each.rgb, each.mpp, model=model, refine=refine).labels for each in examples)
            scores = (Overlaps([(each.labels, labels)]).scores() for each, labels in zip(examples, found, strict=True))
            print(row(f"{model} on {name}", mean_scores(scores)))


def score_on_test(model: str, refine: bool) -> None:
    folder, results = SHARED / "nuclei/monuseg-test", fresh("accuracy")
    measure(*WSISEG, "run", folder / "index.csv", "-o", results, "--model", model, *["--refine"] * refine)
    scores = mean_scores(row.summary.scores for row in read_ledger(results))
    print(row(model + " --refine" * refine, scores))
    if model in BUNDLED and not refine:
        recorded = json.loads(TEST_SCORES.read_bytes())
        recorded[find_model(model).checksum] = {folder.name: {name: round(value, 4) for name, value in scores.items()}}
        TEST_SCORES.write_text(json.dumps(recorded, indent=1) + "\n")


if __name__ == "__main__":
    typer.run(main)
