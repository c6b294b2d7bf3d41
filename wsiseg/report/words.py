"""Numbers and figures as a reader is told them."""

from typing import NamedTuple

from wsiseg.results.summary import DAB_OUTSIDE, Summary
from wsiseg.results.sums import EPITHELIAL, Figures, type_figure

ASSAYS = {"he": "H&E", "ihc": "IHC"}
MPP_SOURCES = {"file": "read from the file", "option": "assumed from --mpp", "manifest": "given by the manifest"}


class Figure(NamedTuple):
    """`name` is that in `summary.csv`. `note` says what it means."""

    name: str
    title: str
    unit: str = ""
    note: str = ""

    def text(self, figures: Figures) -> str:
        value = figures.get(self.name)
        return percent(value) if self.unit == "%" else number(value)

    @property
    def heading(self) -> str:
        return self.title if self.unit in ("", "%") else f"{self.title}, {self.unit}"


NUCLEI = Figure("nuclei", "Nuclei")
TISSUE = Figure("tissue_mm2", "Tissue", "mm²")
DENSITY = Figure("nuclei_per_mm2", "Nuclei per mm²", note="of tissue")
MEAN_AREA = Figure("mean_area_um2", "Mean area", "µm²")
MEDIAN_AREA = Figure("median_area_um2", "Median area", "µm²", "of a nucleus")
PLEOMORPHISM = Figure("area_cv", "Pleomorphism", note="SD ÷ mean of area")
CONFIDENCE = Figure("mean_confidence", "Confidence")
POSITIVE = Figure("positive_percent", "Positive, all cells", "%", "1+ or stronger")
POSITIVE_EPITHELIAL = Figure("positive_percent_epithelial", "Positive, epithelial", "%", "1+ or stronger")
HOT_SPOT = Figure("hot_spot_percent", "Hot spot", "%", "the highest of any 500 cells")
H_SCORE = Figure("h_score", "H-score", note="of 300, all cells")
ALLRED = Figure("allred", "Allred score", note="of 8, all cells")
OF_DAB = (POSITIVE_EPITHELIAL, POSITIVE, HOT_SPOT, H_SCORE, ALLRED)


def number(value: float | None) -> str:
    """Three significant digits, or a whole number with separators."""
    if value is None:
        return "–"
    if abs(value) >= 100 or isinstance(value, int):
        return f"{value:,.0f}"
    return f"{value:.3g}" if abs(value) >= 0.001 else f"{value:.6f}".rstrip("0").rstrip(".")


def percent(value: float | None) -> str:
    """To one decimal. A few are never rounded to none, nor nearly all to all."""
    if value is None:
        return "–"
    return "<0.1%" if 0 < value < 0.1 else ">99.9%" if 99.9 < value < 100 else f"{value:.1f}%"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def share_of(cell_type: str) -> Figure:
    note = "of all nuclei: carcinoma and normal glands alike" if cell_type == EPITHELIAL else "of all nuclei"
    return Figure(type_figure(cell_type, "percent"), capital(cell_type), "%", note)


def has_index(summary: Summary) -> bool:
    """Whether its DAB figures may be taken at face value."""
    return summary.figures.get(POSITIVE.name) is not None and DAB_OUTSIDE not in summary.flags


def leading_figures(summary: Summary) -> list[Figure]:
    """The few that a slide is looked at for, the chief one first."""
    if has_index(summary):
        chosen = list(OF_DAB)
    else:
        shares = [share_of(name) for name in summary.types if name in (EPITHELIAL, "immune")]
        chosen = [DENSITY, *(shares or map(share_of, summary.types[:2])), MEDIAN_AREA, PLEOMORPHISM]
    return [figure for figure in chosen if summary.nuclei and summary.figures.get(figure.name) is not None]


def settings(summary: Summary) -> str:
    """What, beside the weights, must agree for slides to be pooled."""
    assert summary.settings is not None
    _, *method = summary.settings.method.split(", ")
    return ", ".join([*method, *[str(summary.dab)] * bool(summary.dab)])
