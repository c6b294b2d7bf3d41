"""Fine-tunes `compact` on six fields of an organ that it was not trained on: `python -m benchmarks.fine_tuning`."""

import csv

from benchmarks.labelled import row
from benchmarks.measure import WSISEG, fresh, measure
from benchmarks.slides import SHARED
from wsiseg.cluster.resources import cores
from wsiseg.evaluation.labelled import score_labelled
from wsiseg.evaluation.scores import mean_scores
from wsiseg.inputs.labelled import find_labelled
from wsiseg.settings import Settings

ORGAN = "human_cerebellum"


def main() -> None:
    fields = [item for item in find_labelled(SHARED / "nuclei/nuinsseg", None, None) if item.group == ORGAN]
    (folder := fresh("fine-tuning")).mkdir(parents=True)
    with (folder / "index.csv").open("w") as file:
        csv.writer(file).writerows([("image", "labels", "mpp"), *((f.image, f.labels, f.mpp) for f in fields[::2])])
    tuned = folder / "tuned.safetensors"
    print(f"Trained in {measure(*WSISEG, 'train', folder, '--from', 'compact', '-o', tuned).seconds:.0f} s")
    for model in ("compact", tuned):
        scores = score_labelled(fields[1::2], Settings(model=model), None, cores())
        print(row(f"{model} on the other {len(scores)} fields", mean_scores(scores.values())))


if __name__ == "__main__":
    main()
