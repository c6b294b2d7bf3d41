"""From labelled examples and a recipe to one model file."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from wsiseg.errors import UsageError
from wsiseg.evaluation.classes import type_of
from wsiseg.models.architectures import STANDARD_TYPES, TYPED
from wsiseg.models.card import Card, Decoding, Model, find_model
from wsiseg.models.networks import NETWORKS
from wsiseg.models.quantise import quantise
from wsiseg.models.storage import load_network, save_model
from wsiseg.training import checkpoints, datasets, format_1, loop
from wsiseg.training.batches import plain_batch
from wsiseg.training.crops import Crops
from wsiseg.training.decoding import tuned
from wsiseg.training.example import Example
from wsiseg.training.fine_tuning import drawn_back
from wsiseg.training.learner import Learner
from wsiseg.training.pruning import prune
from wsiseg.training.recipe import Recipe, data_credits
from wsiseg.training.regression import as_rows
from wsiseg.training.teacher import completed
from wsiseg.training.trials import Trial, scores_by_source, scores_of

CALIBRATION_CROPS = 192
LEAN = 0.5


@dataclass(frozen=True)
class Trainer:
    """`start` is the model to fine-tune, if any. `on_step` is told how many steps are done."""

    recipe: Recipe
    start: Model | None
    device: str
    overwrite: bool
    on_step: Callable[[int], None]
    crop_workers: int = 0

    def train(self, examples: Sequence[Example], output: Path) -> Model:
        """Write the model to `output`, and its curves beside it. An interrupted run carries on from its checkpoint."""
        checkpoints.refuse_to_replace(output, self.overwrite)
        identity, stored = self._identity(examples), checkpoints.stored_identity(output)
        if stored and stored != identity:
            earlier = format_1.recipe_of_checkpoint(stored, self.recipe, self.start, examples)
            if earlier:
                return replace(self, recipe=earlier)._train(examples, output, stored)
        return self._train(examples, output, identity)

    def _train(self, examples: Sequence[Example], output: Path, identity: str) -> Model:
        recipe = self.recipe
        training, validation = datasets.split(examples, recipe.seed)
        card = self.card(training, identity)
        crops = Crops(self._completed(training, card.types), recipe)
        folder = checkpoints.open_folder(output, identity, self.overwrite)
        unaugmented = dict.fromkeys(("jitter", "brown_share", "artefact_share", "frozen_share", "faded_share"), 0)
        plain = Crops(self._completed(validation, card.types), recipe.model_copy(update=unaugmented))
        learner, device = self._learner(card, crops), torch.device(self.device)
        curve = loop.fit(learner, crops, plain, folder / checkpoints.STATE, device, self.crop_workers, self.on_step)
        _plot(curve, output.with_suffix(".curves.png"))
        model = self.finish(learner.cpu(), card, crops, validation, folder / checkpoints.DRAFT, output)
        checkpoints.clear(folder)
        return model

    def finish(
        self, learner: Learner, card: Card, crops: Crops, validation: Sequence[Example], draft: Path, output: Path
    ) -> Model:
        """Quantise a trained network, tune its decoding, and save it with its scores, and its parent's."""
        network, parent = learner.network, self._parent()
        if learner.classifier and not parent:
            bias, kernel = (each.detach().numpy() for each in (learner.classifier.bias, learner.classifier.weight))  # type: ignore[union-attr]
            unused = np.zeros((len(bias), len(card.decoding.calibration) - 1))
            card = card.model_copy(update={"classifier": as_rows(np.c_[bias, unused, kernel[:, :, 0, 0]])})
        if parent:
            drawn_back(network, load_network(parent))
        program = quantise(network, _sample_inputs(crops))
        save_model(draft, network, card, program)
        trials = [Trial(example, find_model(str(draft)), self.device) for example in validation]
        card = tuned(card, trials, self.recipe.outline_shares)
        scores = {"validation": scores_by_source([trial.proposals(card) for trial in trials], card)}
        if self.start:
            before = [Trial(each, self.start, self.device).proposals(self.start.card) for each in validation]
            scores["parent_validation"] = scores_by_source(before, self.start.card)
        save_model(output, network, card.model_copy(update=scores), program)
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
            is_done = path.exists() and not self.overwrite and self._made(find_model(str(path)), rest)
            model = find_model(str(path)) if is_done else self.train(rest, path)
            trials = (Trial(each, model, self.device) for each in examples if (each.source, each.group) in held)
            yield [scores_of([trial.proposals(model.card)], model.card) for trial in trials]

    def _made(self, model: Model, examples: Sequence[Example]) -> bool:
        identity = model.card.identity
        is_current = identity == self._identity(examples)
        return is_current or bool(format_1.recipe_of_checkpoint(identity, self.recipe, self.start, examples))

    def _parent(self) -> Model | None:
        """The model whose weights training starts from. A checkpoint of format 1 holds another network."""
        return self.start if self.start and self.start.card.architecture == self.recipe.architecture else None

    def _identity(self, examples: Sequence[Example]) -> str:
        described = self.recipe.model_dump_json() + checkpoints.marks_identity(examples)
        return checkpoints.identity_of(described, self.start.checksum if self.start else None, examples)

    def _completed(self, examples: Sequence[Example], types: Sequence[str]) -> list[Example]:
        teacher = find_model(self.recipe.teacher) if self.recipe.teacher else self.start
        if not teacher and (points := next((each for each in examples if each.is_points), None)):
            raise UsageError(
                f"{points.name}: its labels are points, which a model has to outline. "
                'Give --from compact, or teacher = "compact" in the recipe.'
            )
        partial = {source.folder for source in self.recipe.sources if source.types_only}
        return [completed(each, types, teacher, self.device, each.source not in partial) for each in examples]

    def _learner(self, card: Card, crops: Crops) -> Learner:
        torch.manual_seed(self.recipe.seed)
        if parent := self._parent():
            return Learner.of(parent)
        learner = Learner(NETWORKS[card.architecture](), len(card.types))
        if self.recipe.pruned_from:
            wide = find_model(self.recipe.pruned_from)
            architectures = wide.card.architecture, card.architecture
            if architectures != ("compact", "compact-slim") or wide.card.types != card.types:
                raise UsageError(
                    f"pruned_from = {wide.name}: a compact-slim is cut from a model of the architecture compact, with "
                    "the labels' types. Name such a model, or leave the key out of the recipe."
                )
            prune(load_network(wide), learner.network, _sample_inputs(crops))
            learner.take_classifier(wide.card)
        return learner

    def card(self, training: Sequence[Example], identity: str) -> Card:
        recipe, parent = self.recipe, self._parent()
        images = {s.folder: len({e.name for e in training if e.source == s.folder}) for s in recipe.sources}
        return Card(
            architecture=recipe.architecture,
            mpp=recipe.mpp,
            macenko=recipe.macenko,
            licence=recipe.licence,
            data=(*(self.start.card.data if self.start else ()), *data_credits(recipe, images)),
            types=parent.card.types if parent else _types_of(training) if recipe.architecture in TYPED else (),
            classifier=parent.card.classifier if parent else (),
            ihc_shifts=parent.card.ihc_shifts if parent else (),
            decoding=parent.card.decoding if parent else Decoding(lean=LEAN),
            recipe=recipe.model_dump(mode="json"),
            identity=identity,
        )


def _sample_inputs(crops: Crops) -> Iterator[torch.Tensor]:
    batches = math.ceil(CALIBRATION_CROPS * crops.recipe.showings / crops.recipe.batch)
    return (plain_batch(crops, index, torch.device("cpu"))[0] for index in range(batches))


def _types_of(examples: Sequence[Example]) -> tuple[str, ...]:
    """The standard types if every class means one of them, else the classes as they are named."""
    names = sorted({name for example in examples for name in example.marks.classes} - {""})
    if len(names) < 2:
        return ()
    return STANDARD_TYPES if all(type_of(name, STANDARD_TYPES) for name in names) else tuple(names)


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
