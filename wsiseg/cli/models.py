"""The commands that list and explain models."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wsiseg.cli import options
from wsiseg.cli.console import plain
from wsiseg.errors import UsageError

LISTED_SCORES = {
    "aji": "AJI", "pq": "PQ", "dice": "Dice", "detection_f1": "detection F1", "mean_f": "types' mean F",
    "type_accuracy": "right type",
}  # fmt: skip


def explain(
    slide: Annotated[Path, Argument(help="A slide or an image.")],
    region: Annotated[str | None, Option(metavar="X,Y,W,H", help="In level-0 pixels. By default, a dark area.")] = None,
    layer: Annotated[
        list[str] | None, Option(help="Such as encoder.0; may be repeated. By default, every stage.")
    ] = None,
    output: Annotated[Path, Option("--output", "-o", help="A .png, .pdf or .svg file.")] = Path("explain.png"),
    model: options.Model = None,
    stain: options.Stain = None,
    mpp: options.Mpp = None,
) -> None:
    """Draw Grad-CAM pictures of a network's layers for a region of a slide."""
    from wsiseg.geometry import Box
    from wsiseg.models.card import find_model
    from wsiseg.settings import Settings, load

    settings, box = load(Settings, None, {"model": model, "stain": stain, "mpp": mpp}), None
    if output.suffix.lower() not in (".png", ".pdf", ".svg") or output.resolve() == slide.resolve():
        raise UsageError(f"{output}: give -o a .png, .pdf or .svg file other than the slide.")
    if region:
        try:
            x, y, width, height = map(int, region.replace(",", " ").split())
        except ValueError:
            raise UsageError(f"--region {region}: give four whole numbers, as in 1000,800,400,400.") from None
        box = Box(x, y, x + width, y + height)
    from wsiseg.training.explain import explain

    explain(slide, box, find_model(settings.model), layer or [], settings, output)
    print(plain(f"Wrote {output}"))


def models(
    names: Annotated[list[str] | None, Argument(help="Names or files. By default, the bundled models.")] = None,
) -> None:
    """List models with their pixel size, training data, licences and scores."""
    from wsiseg.models.card import BUNDLED, find_model, test_scores

    for model in map(find_model, names or BUNDLED):
        card = model.card
        print(plain(f"{model.name}: {card.architecture} at {card.mpp:g} µm/px; licence: {card.licence}"))
        print(plain(f"  weights {model.version}; types: {', '.join(card.types) or 'none'}"))
        for data in card.data:
            print(plain(f"  trained on {data.name}, {data.images} images ({data.credit}; {data.licence})"))
        scores = {
            f"validation images of {'own data' if name == '.' else name}": each
            for name, each in card.validation.items()
        }
        for name, each in (test_scores(model) | scores).items():
            shown = "  ".join(f"{title} {each[key]:.3f}" for key, title in LISTED_SCORES.items() if key in each)
            print(plain(f"  {shown}  on {name}"))
        print()
    print("The public sets' licences are quoted second-hand: check them before you rely on them.")
