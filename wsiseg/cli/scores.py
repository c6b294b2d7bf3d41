"""Scores as tables for the terminal."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from wsiseg.cli.console import plain

if TYPE_CHECKING:
    from wsiseg.evaluation.confusion import Confusion

HEADINGS = {
    "aji": "AJI", "pq": "PQ", "f1": "F1", "object_precision": "obj.P", "object_recall": "obj.R", "dice": "Dice",
    "jaccard": "Jacc.", "precision": "Prec.", "recall": "Rec.", "specificity": "Spec.", "accuracy": "Acc.",
}  # fmt: skip
DETECTION_HEADINGS = {"detection_f1": "det.F1", "detection_precision": "det.P", "detection_recall": "det.R"}


def print_scores(rows: Mapping[str, Mapping[str, float]], headings: Mapping[str, str] = HEADINGS) -> None:
    """Names come last, as they may be long. A score that a row lacks is a dash."""
    widths = {key: max(len(heading), 6) + 1 for key, heading in headings.items()}
    print("".join(plain(heading).ljust(widths[key]) for key, heading in headings.items()).rstrip())
    for name, scores in rows.items():
        cells = ((f"{scores[key]:.4f}" if key in scores else "-").ljust(widths[key]) for key in headings)
        print("".join(cells) + plain(name))


def print_by_centres(images: Mapping[str, Mapping[str, float]], confusions: Sequence[Confusion]) -> None:
    """Detection and types: for each of `images`, then pooled over `confusions`, with their matrix."""
    from wsiseg.evaluation.confusion import pooled, pooled_scores

    together, scores = pooled(confusions), pooled_scores(confusions)
    types = together.labelled_types
    headings = DETECTION_HEADINGS | {f"f_{name}": f"F.{name}" for name in types}
    if types:
        headings |= {"mean_f": "mean.F", "type_accuracy": "type.acc"}
    print("\nCentres paired within 3 µm:")
    print_scores({**images, f"pooled over {len(confusions)} image{'s' * (len(confusions) != 1)}": scores}, headings)
    errors = [f"{name} {scores[key]:.1f}" for name in types if (key := f"{name}_share_error") in scores]
    if errors:
        print(plain(f"Mean error of an image's shares, in percentage points: {', '.join(errors)}"))
    print()
    print_matrix(together.matrix())


def print_matrix(matrix: Mapping[str, Mapping[str, int]]) -> None:
    columns = list(next(iter(matrix.values())))
    rows = [["true \\ found", *columns], *([name, *map("{:,}".format, row.values())] for name, row in matrix.items())]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        print(plain("  ".join([name.ljust(first), *map(str.rjust, cells, widths, strict=True)])))
