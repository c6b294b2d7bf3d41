"""The effect of the clustering, the loss and Macenko on validation images: `python -m benchmarks.ablations`."""

from benchmarks.labelled import at_20x, row, validation
from benchmarks.slides import SHARED, WORK
from wsiseg.evaluation.scores import Overlaps, mean_scores
from wsiseg.inputs.labelled import find_labelled
from wsiseg.models.card import find_model
from wsiseg.nuclei import kfcm, stain
from wsiseg.training.datasets import load
from wsiseg.training.losses import LOSSES
from wsiseg.training.recipe import Recipe
from wsiseg.training.train import Trainer
from wsiseg.tuning import tune_process

SHORT = Recipe(steps=800, crop=96, brown_share=0, artefact_share=0)


def clusterings() -> None:
    examples = list(map(at_20x, validation("monuseg-train")))
    for variant in ("fcm", "kfcm", "modified"):
        scores = []
        for example in examples:
            density = stain.normalised_density(example.rgb, stain.fit_macenko(example.rgb).matrix)
            found = kfcm.segment(density, kfcm.fit_clusters(density.reshape(-1, 3), variant), example.mpp)
            scores.append(Overlaps([(example.labels, found.labels)]).scores())
        print(row(variant, mean_scores(scores)))


def trainings() -> None:
    examples = load(find_labelled(SHARED / "nuclei/monuseg-train", None, None))
    for name, change in ({loss: {"loss": loss} for loss in LOSSES} | {"no-macenko": {"macenko": False}}).items():
        path = WORK / f"ablations/{name}.safetensors"
        if not path.exists():
            Trainer(SHORT.model_copy(update=change), None, "cpu", False, lambda _: None).train(examples, path)
        print(row(name, find_model(str(path)).card.validation["."]), flush=True)


if __name__ == "__main__":
    tune_process()
    clusterings()
    trainings()
