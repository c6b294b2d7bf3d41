"""The HTML pages. They escape all text, and load nothing from the network."""

import json
import statistics
from functools import cache
from pathlib import Path

import jinja2

from wsiseg import files
from wsiseg.errors import without_name
from wsiseg.results.summary import PICTURES, REPORT, Summary

OUTLIER_FIGURES = {"nuclei_per_mm2": "density", "median_area_um2": "nuclear size", "mean_haematoxylin": "haematoxylin"}
OUTLIER_DEVIATIONS = 3.5
MIN_SLIDES_FOR_OUTLIERS = 8
URGENCY = {"failed": 0, "partial": 1, "pending": 2}


def number(value: float | None) -> str:
    """Three significant digits, or a whole number with separators."""
    if value is None:
        return "–"
    return f"{value:,.0f}" if abs(value) >= 100 or isinstance(value, int) else f"{value:.3g}"


@cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("wsiseg.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["number"] = lambda value: number(None if isinstance(value, jinja2.Undefined) else value)
    environment.filters["without_name"] = without_name
    return environment.get_template(name)


def write_report(folder: Path, summary: Summary) -> None:
    """Build a slide's page from its summary and its stored pictures."""
    pictures = json.loads((folder / PICTURES).read_bytes())
    files.write(folder / REPORT, template("report.html").render(s=summary, **pictures))


def outliers(slides: dict[str, Summary]) -> dict[str, list[str]]:
    """For each slide, the figures that lie far from the batch's median, by its median absolute deviation."""
    found: dict[str, list[str]] = {output: [] for output in slides}
    for name, words in OUTLIER_FIGURES.items():
        values = {key: value for key, s in slides.items() if s.nuclei and (value := s.figures.get(name)) is not None}
        if len(values) >= MIN_SLIDES_FOR_OUTLIERS:
            median = statistics.median(values.values())
            deviation = max(1.48 * statistics.median(abs(v - median) for v in values.values()), 0.05 * abs(median))
            for output, value in values.items():
                if abs(value - median) > OUTLIER_DEVIATIONS * deviation:
                    found[output].append(f"{'high' if value > median else 'low'} {words}")
    return found


def write_index(path: Path, slides: dict[str, Summary]) -> None:
    """The batch's page, from each slide's folder name and summary. What needs a look comes first."""
    unusual = outliers(slides)

    def urgency(output: str) -> int:
        s = slides[output]
        return URGENCY.get(s.status, 3 if unusual[output] or s.status == "empty" else 4 if s.flags else 5)

    rows = [(output, slides[output], unusual[output]) for output in sorted(slides, key=urgency)]
    files.write(path, template("index.html").render(rows=rows, slides=list(slides.values())))
