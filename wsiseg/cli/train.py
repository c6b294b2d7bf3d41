"""`wsiseg train`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Option

from wsiseg.cli import options
from wsiseg.cli.console import plain
from wsiseg.cli.evaluate import print_scores
from wsiseg.errors import UsageError


def train(
    data: options.Data,
    truth: options.Truth = None,
    output: Annotated[Path, Option("--output", "-o", help="The model file to write.")] = Path("model.safetensors"),
    start: Annotated[str | None, Option("--from", metavar="NAME|FILE", help="Fine-tune this model.")] = None,
    recipe: Annotated[Path | None, Option(metavar="FILE", help="Training settings in TOML.")] = None,
    steps: Annotated[int | None, Option(help="Overrides the recipe's number of steps.")] = None,
    folds: Annotated[int | None, Option(help="Cross-validate in this many folds, keeping groups whole.")] = None,
    mpp: options.Mpp = None,
    device: options.Device = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the model, or a checkpoint of other data.")] = False,
) -> None:
    """Train a model on labelled nuclei. The same command again carries on where it stopped."""
    from wsiseg.evaluation.scores import mean_scores
    from wsiseg.models.card import find_model
    from wsiseg.models.devices import choose_device
    from wsiseg.settings import Settings, load
    from wsiseg.training import datasets
    from wsiseg.training.datasets import find_training_data
    from wsiseg.training.recipe import load_recipe
    from wsiseg.tuning import tune_process

    if output.suffix != ".safetensors":
        raise UsageError(f"{output}: a model's file name must end in .safetensors.")
    tune_process()
    settings, parent = load(Settings, None, {"mpp": mpp, "device": device}), find_model(start) if start else None
    chosen = load_recipe(recipe, steps, parent)
    examples = datasets.load(find_training_data(data, truth, settings.mpp, chosen))
    print(
        f"{sum(int(example.labels.max()) for example in examples):,} nuclei in {len(examples):,} labelled areas.",
        flush=True,
    )
    from wsiseg.training.train import Trainer

    with _bar(chosen.steps) as on_step:
        trainer = Trainer(chosen, parent, choose_device(settings.device), overwrite, on_step)
        if folds is None:
            model = trainer.train(examples, output)
        else:
            by_fold = list(trainer.cross_validate(examples, folds, output))
    if folds is None:
        print_scores({f"validation images of {data / name}": each for name, each in model.card.validation.items()})
        print(
            plain(f"Wrote {output} and {output.with_suffix('.curves.png')}. Use it with: wsiseg run --model {output}")
        )
    else:
        rows = {f"fold {number}": mean_scores(scores) for number, scores in enumerate(by_fold, 1)}
        print_scores(rows | {"all held-out images": mean_scores(each for scores in by_fold for each in scores)})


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
