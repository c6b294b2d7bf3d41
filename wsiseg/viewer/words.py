"""A slide's figures and a nucleus's row, as (title, text) for the page."""

from collections.abc import Mapping

from wsiseg.measurements import registry
from wsiseg.report.pages import number
from wsiseg.results.colours import POSITIVITY
from wsiseg.results.summary import Summary

Line = tuple[str, str]

# (title, unit) by the name in `summary.csv`
LEADING = {
    "positive_percent_epithelial": ("Positive, epithelial", "%"),
    "positive_percent": ("Positive, all nuclei", "%"),
    "hot_spot_percent": ("Hot spot", "%"),
    "h_score": ("H-score", ""),
    "allred": ("Allred score", ""),
    "nuclei": ("Nuclei", ""),
    "tissue_mm2": ("Tissue", " mm²"),
    "nuclei_per_mm2": ("Density", " per mm²"),
    "median_area_um2": ("Median nucleus", " µm²"),
}
SCORES = {"f1": ("F1 against true nuclei", ""), "pq": ("Panoptic quality", "")}
ASSAYS = {"he": "H&E", "ihc": "IHC"}
FIRST_COLUMNS = ("cell_type", "cell_type_probability", "positivity", "dab_mean", "dab_ring_mean", "confidence")
# The heading has the id, and `regions` has the first region.
UNSHOWN_COLUMNS = ("id", "region")


def slide_figures(summary: Summary) -> list[Line]:
    types = {f"{name}_percent": (name[:1].upper() + name[1:], "%") for name in summary.types}
    values = {"nuclei": summary.nuclei, **summary.figures, **summary.scores}
    lines = [("Stain", ASSAYS[summary.assay])] if summary.assay else []
    for name, (title, unit) in (LEADING | types | SCORES).items():
        if (value := values.get(name)) is not None:
            lines.append((title, number(value) + unit))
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
