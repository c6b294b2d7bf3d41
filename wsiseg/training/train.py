"""From labelled examples and a recipe to one model file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
import xxhash
from torch import nn

from wsiseg import files
from wsiseg.errors import UsageError
from wsiseg.models.card import Card, DataCredit, Decoding, Model, find_model
from wsiseg.models.networks import NETWORKS
from wsiseg.models.quantise import quantise
from wsiseg.models.storage import load_network, save_model
from wsiseg.training import datasets, loop
from wsiseg.training.crops import Crops
from wsiseg.training.datasets import Example
from wsiseg.training.decoding import Trial, choose_decoding, scores_by_source
from wsiseg.training.recipe import Recipe

CALIBRATION_BATCHES = 24
STATE, IDENTITY, DRAFT = "state.safetensors", "identity.txt", "draft.safetensors"


@dataclass(frozen=True)
class Trainer:
    """`start` is the model to fine-tune, if any. `on_step` is told how many steps are done."""

    recipe: Recipe
    start: Model | None
    device: str
    overwrite: bool
    on_step: Callable[[int], None]

    def train(self, examples: Sequence[Example], output: Path) -> Model:
        """Write the model to `output`, and its curves beside it. An interrupted run carries on from its checkpoint."""
        recipe = self.recipe
        training, validation = datasets.split(examples, recipe.seed)
        identity = self._identity(examples)
        folder = self._checkpoint_folder(identity, output)
        torch.manual_seed(recipe.seed)
        network = load_network(self.start) if self.start else NETWORKS[recipe.architecture]()
        crops = Crops(training, recipe)
        plain = Crops(validation, recipe.model_copy(update={"jitter": False, "brown_share": 0, "artefact_share": 0}))
        curve = loop.fit(network, crops, plain, folder / STATE, torch.device(self.device), self.on_step)
        _plot(curve, output.with_suffix(".curves.png"))

        network.cpu()
        card, int8 = self._card(training, identity), _int8(network, crops) if recipe.architecture == "compact" else None
        save_model(folder / DRAFT, network, card, int8)
        draft = find_model(str(folder / DRAFT))
        trials = [Trial(example, draft, self.device) for example in validation]
        decoding = choose_decoding(trials, {source.folder: source.share for source in recipe.sources}, card.decoding)
        card = card.model_copy(update={"decoding": decoding, "validation": scores_by_source(trials, decoding)})
        save_model(output, network, card, int8)
        for name in (STATE, IDENTITY, DRAFT):
            (folder / name).unlink()
        if not any(folder.iterdir()):
            folder.rmdir()
        return find_model(str(output))

    def cross_validate(self, examples: Sequence[Example], folds: int, output: Path) -> Iterator[list[dict[str, float]]]:
        """For each fold, the scores of its images by a model that never saw their groups, not even for validation."""
        groups = datasets.groups_of(examples, self.recipe.seed)
        if not 2 <= folds <= len(groups):
            raise UsageError(f"--folds {folds}: the data has {len(groups)} groups. Give a number from 2 to that.")
        for fold in range(folds):
            held = set(groups[fold::folds])
            rest = [replace(example, split="") for example in examples if (example.source, example.group) not in held]
            path = output.with_stem(f"{output.stem}-fold{fold + 1}")
            is_done = (
                path.exists() and not self.overwrite and find_model(str(path)).card.identity == self._identity(rest)
            )
            model = find_model(str(path)) if is_done else self.train(rest, path)
            trials = (
                Trial(example, model, self.device) for example in examples if (example.source, example.group) in held
            )
            yield [trial.scores(model.card.decoding) for trial in trials]

    def _identity(self, examples: Sequence[Example]) -> str:
        digest = xxhash.xxh3_128(f"{self.recipe.model_dump_json()} {self.start and self.start.checksum}".encode())
        for example in examples:
            digest.update(f"{example.mpp} {example.split}".encode() + example.rgb.tobytes() + example.labels.tobytes())
        return digest.hexdigest()

    def _checkpoint_folder(self, identity: str, output: Path) -> Path:
        if output.exists() and not self.overwrite:
            raise UsageError(f"{output}: exists already. Use --overwrite, or -o for another file.")
        folder = output.with_suffix(".checkpoint")
        folder.mkdir(parents=True, exist_ok=True)
        if (folder / IDENTITY).exists() and (folder / IDENTITY).read_text() != identity:
            if not self.overwrite:
                raise UsageError(f"{folder}: a checkpoint of other data or another recipe. Use --overwrite, or -o.")
            (folder / STATE).unlink(missing_ok=True)
        files.write(folder / IDENTITY, identity)
        return folder

    def _card(self, training: Sequence[Example], identity: str) -> Card:
        recipe, parent = self.recipe, self.start.card if self.start else None
        credits = [
            DataCredit(
                name="own data" if source.folder == "." else source.folder,
                credit=source.credit,
                licence=source.licence,
                images=len({example.name for example in training if example.source == source.folder}),
            )
            for source in recipe.sources
        ]
        return Card(
            architecture=recipe.architecture,
            mpp=recipe.mpp,
            macenko=recipe.macenko,
            licence=recipe.licence,
            data=(*(parent.data if parent else ()), *credits),
            decoding=parent.decoding if parent else Decoding(),
            recipe=recipe.model_dump(mode="json"),
            identity=identity,
        )


def _int8(network: nn.Module, crops: Crops) -> tuple[bytes, bytes]:
    batches = (crops.batch(step)[0] for step in range(CALIBRATION_BATCHES))
    return quantise(network, (torch.from_numpy(batch).permute(0, 3, 1, 2) for batch in batches))


def _plot(curve: loop.Curve, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.subplots()
    steps, training, validation = zip(*curve, strict=True)
    axes.plot(steps, training, ".-", label="training crops, augmented")
    axes.plot(steps, validation, ".-", label="validation crops")
    axes.set(xlabel="step", ylabel="loss")
    axes.legend()
    figure.savefig(path, dpi=130)
