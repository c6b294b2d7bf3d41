"""The files that cover a whole batch, rebuilt from the slides' summaries."""

from pathlib import Path

from wsiseg import files
from wsiseg.report.pages import template, write_index
from wsiseg.results.ledger import read_batch
from wsiseg.results.spreadsheet import write_csv
from wsiseg.results.summary import Summary

SUMMARY_CSV = "summary.csv"
INDEX = "index.html"
QUPATH_SCRIPT = "qupath_project.groovy"
QUPATH_SLIDES = "qupath_slides.tsv"
BATCH_FILES = (SUMMARY_CSV, INDEX, QUPATH_SCRIPT, QUPATH_SLIDES)


def _row(output: str, s: Summary) -> dict[str, object]:
    row: dict[str, object] = {
        "slide": s.slide,
        "status": s.status,
        "message": s.message,
        "output": output,
        "nuclei": s.nuclei,
    }
    row |= {"mpp": s.mpp, "mpp_source": s.mpp_source, "flags": "; ".join(s.flags), "model": s.model, "path": s.path}
    return {**row, **s.figures, **s.scores}


def write_overview(results: Path) -> dict[str, Summary]:
    """Write `BATCH_FILES`, and return what they were built from."""
    slides = read_batch(results)
    rows = [_row(output, summary) for output, summary in slides.items()]
    ours = list(dict.fromkeys(name for row in rows for name in row))
    for row, summary in zip(rows, slides.values(), strict=True):
        row |= {f"manifest_{name}" if name in ours else name: value for name, value in summary.columns.items()}
    write_csv(results / SUMMARY_CSV, rows, ours or ("slide", "status", "message", "output", "nuclei"))
    write_index(results / INDEX, slides)
    # Paths reach QuPath as percent-encoded URIs, so no name can end a line, a field or a Groovy string.
    lines = (f"{Path(s.path).as_uri()}\t{output}\t{s.reader}\n" for output, s in slides.items() if s.has_results)
    files.write(results / QUPATH_SLIDES, "".join(lines))
    files.write(results / QUPATH_SCRIPT, template(QUPATH_SCRIPT).render(results=results.resolve().as_uri()))
    return slides
