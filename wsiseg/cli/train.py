"""`wsiseg train`."""

import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from wsiseg.cli import options
from wsiseg.cli.console import plain
from wsiseg.cli.scores import DETECTION_HEADINGS, HEADINGS, print_matrix, print_scores
from wsiseg.errors import UsageError

if TYPE_CHECKING:
    from wsiseg.inputs.labelled import Labelled
    from wsiseg.models.card import Model
    from wsiseg.training.own_types import Taught
    from wsiseg.training.recipe import Recipe

Teach = Literal["types", "outlines"]


def train(
    data: options.Data,
    truth: options.Truth = None,
    output: Annotated[Path, Option("--output", "-o", help="The model file to write.")] = Path("model.safetensors"),
    start: Annotated[str | None, Option("--from", metavar="NAME|FILE", help="Start from this model.")] = None,
    teach: Annotated[
        Teach | None, Option(help="With --from. By default types, if the labels have two or more classes.")
    ] = None,
    recipe: Annotated[Path | None, Option(metavar="FILE", help="Training settings in TOML.")] = None,
    steps: Annotated[int | None, Option(help="Overrides the recipe's number of steps.")] = None,
    folds: Annotated[int | None, Option(help="Cross-validate in this many folds, keeping groups whole.")] = None,
    mpp: options.Mpp = None,
    device: options.Device = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the model, or a checkpoint of other data.")] = False,
) -> None:
    """Train a model on labelled nuclei, or teach it your own types. The same command again carries on."""
    from wsiseg.models.card import find_model
    from wsiseg.models.devices import choose_device
    from wsiseg.settings import Settings, load
    from wsiseg.training.checkpoints import refuse_to_replace
    from wsiseg.training.datasets import find_training_data
    from wsiseg.training.own_types import teach_types
    from wsiseg.training.recipe import load_recipe
    from wsiseg.tuning import tune_process

    if output.suffix != ".safetensors":
        raise UsageError(f"{output}: a model's file name must end in .safetensors.")
    tune_process()
    settings, parent = load(Settings, None, {"mpp": mpp, "device": device}), find_model(start) if start else None
    chosen = load_recipe(recipe, steps, parent)
    items, where = find_training_data(data, truth, settings.mpp, chosen), choose_device(settings.device)
    if _what_to_teach(teach, items, parent, asks_for_steps=bool(recipe or steps or folds)) == "types":
        assert parent
        refuse_to_replace(output, overwrite)
        _print_taught(teach_types(items, parent, chosen, where, output), parent, output)
    else:
        _train_network(items, chosen, parent, where, folds, overwrite, output)


def _what_to_teach(teach: Teach | None, items: Sequence[Labelled], parent: Model | None, asks_for_steps: bool) -> Teach:
    from wsiseg.models.architectures import TYPED
    from wsiseg.training.own_types import labelled_classes

    can_learn_types = parent is not None and parent.card.architecture in TYPED
    if teach is None and parent:
        classes, has_outlines = labelled_classes(items)
        means_outlines = has_outlines and (asks_for_steps or not can_learn_types)
        teach = "types" if len(classes) > 1 and not means_outlines else "outlines"
    if teach == "types" and not can_learn_types:
        raise UsageError("Types are taught to a model that has features for them. Give --from compact, for one.")
    return teach or "outlines"


def _use_it(output: Path) -> str:
    return f"Use it with: wsiseg run slides/ --model {shlex.quote(str(output))}"


def _print_taught(taught: Taught, parent: Model, output: Path) -> None:
    print("Held-out nuclei:")
    print_matrix(taught.matrix)
    if taught.missed:
        print(f"{taught.missed:,} labels lie on no nucleus that the model finds, and were left out.")
    rivals = {"always the commonest class": taught.commonest_share}
    if taught.parent_accuracy is not None:
        rivals[parent.name] = taught.parent_accuracy
    against = ", and ".join(f"{share:.1%} for {name}" for name, share in rivals.items())
    print(plain(f"Right type: {taught.accuracy:.1%}, against {against}."))
    is_better = taught.accuracy > max(rivals.values())
    advice = _use_it(output) if is_better else "Its types are no better than that. Label more nuclei."
    print(plain(f"Wrote {output}, whose outlines are those of {parent.name}; --teach outlines changes them. {advice}"))


def _train_network(
    items: Sequence[Labelled], recipe: Recipe, parent: Model | None, device: str, folds: int | None,
    overwrite: bool, output: Path,
) -> None:  # fmt: skip
    from wsiseg.cluster.resources import cores
    from wsiseg.evaluation.scores import mean_of_each
    from wsiseg.training import datasets

    examples = datasets.load(items)
    print(f"{sum(each.nuclei for each in examples):,} nuclei in {len(examples):,} labelled areas.", flush=True)
    from wsiseg.training.train import Trainer

    with _bar(recipe.steps) as on_step:
        trainer = Trainer(recipe, parent, device, overwrite, on_step, cores() - 1 if "cuda" in device else 0)
        if folds is None:
            model = trainer.train(examples, output)
        else:
            by_fold = list(trainer.cross_validate(examples, folds, output))
    if folds is None:
        _print_trained(model, parent, recipe, output)
    else:
        groups = {f"fold {number}": scores for number, scores in enumerate(by_fold, 1)}
        groups["all held-out images"] = [each for scores in by_fold for each in scores]
        _print_table({name: mean_of_each(scores) for name, scores in groups.items()})


def _print_table(rows: dict[str, dict[str, float]]) -> None:
    headings = HEADINGS | DETECTION_HEADINGS | {"mean_f": "mean.F"}
    print_scores(rows, {key: title for key, title in headings.items() if any(key in each for each in rows.values())})


def _print_trained(model: Model, parent: Model | None, recipe: Recipe, output: Path) -> None:
    from wsiseg.training.fine_tuning import verdict

    rows = {}
    for source, scores in model.card.validation.items():
        held_out = f"{scores['nuclei']:,.0f} held-out nuclei" + ("" if source == "." else f" of {source}")
        if parent:
            rows[f"{parent.name} on {held_out}"] = model.card.parent_validation[source]
        rows[f"{output.name} on {held_out}"] = scores
    _print_table(rows)
    print(plain(f"Wrote {output} and {output.with_suffix('.curves.png')}."))
    if not parent:
        print(plain(_use_it(output)))
        return
    found = verdict(model.card, recipe.outline_shares)
    change = f"The new model scores {found.gain:+.3f} against {parent.name}, and chance could give {found.chance:.3f}."
    keep = f"It is not shown to be better, so keep using {parent.name}, or label more fields from several slides."
    print(plain(f"{change} {f'It is better on tissue like this. {_use_it(output)}' if found.is_better else keep}"))


@contextmanager
def _bar(steps: int) -> Iterator[Callable[[int], None]]:
    from rich.progress import Progress

    with Progress(refresh_per_second=1, disable=not sys.stdout.isatty()) as bar:
        task = bar.add_task("training", total=steps)

        def on_step(done: int) -> None:
            bar.update(task, completed=done, description="training" if done < steps else "validating")
            if bar.disable and done % max(steps // 20, 1) == 0:
                print(f"step {done:,} of {steps:,}", flush=True)

        yield on_step
