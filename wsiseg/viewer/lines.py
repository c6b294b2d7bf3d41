"""A slide's figures and a nucleus's row, as (title, text) for the page."""

from collections.abc import Mapping

from wsiseg.measurements import registry
from wsiseg.report import words
from wsiseg.report.words import Figure, number
from wsiseg.results.colours import POSITIVITY
from wsiseg.results.summary import Summary

Line = tuple[str, str]

SCORES = (
    Figure("hits", "Matched"),
    Figure("misses", "Missed"),
    Figure("false_nuclei", "False"),
    Figure("f1", "F1"),
    Figure("pq", "Panoptic quality"),
)
FIRST_COLUMNS = ("cell_type", "cell_type_probability", "positivity", "dab_mean", "dab_ring_mean", "confidence")
# The heading has the id, and `regions` has the first region.
UNSHOWN_COLUMNS = ("id", "region")


def slide_figures(summary: Summary) -> list[Line]:
    values = {"nuclei": summary.nuclei, **summary.figures, **summary.scores}
    counts = words.NUCLEI, words.TISSUE, words.DENSITY, words.MEDIAN_AREA, words.PLEOMORPHISM
    figures = [*words.OF_DAB * words.has_index(summary), *counts, *map(words.share_of, summary.types), *SCORES]
    lines = [("Stain", words.ASSAYS[summary.assay])] if summary.assay else []
    for figure in figures:
        if values.get(figure.name) is not None:
            lines.append((figure.title, f"{figure.text(values)} {figure.unit.strip('%')}".strip()))
    if summary.mpp:
        lines.append(("Pixel size", f"{summary.mpp:.3g} µm" + ("" if summary.mpp_source == "file" else ", as given")))
    lines += [("Model", summary.model or ""), *summary.columns.items()]
    return [(title, text) for title, text in lines if text]


def nucleus_row(row: Mapping[str, object]) -> list[Line]:
    lines = []
    for name in dict.fromkeys([*FIRST_COLUMNS, *registry.COLUMNS]):
        value, column = row.get(name), registry.COLUMNS[name]
        if value is None or value == [] or name in UNSHOWN_COLUMNS:
            continue
        if name == "positivity" and isinstance(value, int):
            text = list(POSITIVITY)[value]
        elif isinstance(value, float):
            text = f"{number(value)} {'OD' if column.unit == registry.DENSITY else column.unit}".strip()
        else:
            text = ", ".join(value) if isinstance(value, list) else str(value)
        lines.append((column.title, text))
    return lines
