"""The files that cover a whole batch, rebuilt from the slides' summaries."""

from collections import Counter
from pathlib import Path
from urllib.parse import quote

from wsiseg import files
from wsiseg.report.pages import template, write_index
from wsiseg.results import cases
from wsiseg.results.ledger import Row, read_ledger
from wsiseg.results.locks import locked
from wsiseg.results.reviews import review_columns
from wsiseg.results.spreadsheet import write_csv
from wsiseg.results.summary import REGIONS

SUMMARY_CSV = "summary.csv"
INDEX = "index.html"
QUPATH_SCRIPT = "qupath_project.groovy"
QUPATH_SLIDES = "qupath_slides.tsv"
BATCH_FILES = (SUMMARY_CSV, cases.CASES, REGIONS, INDEX, QUPATH_SCRIPT, QUPATH_SLIDES)


def refresh(results: Path) -> list[Row]:
    """Write the batch's files again, and return what they were built from."""
    with locked(results):
        rows = read_ledger(results)
        _write_summaries(results / SUMMARY_CSV, rows)
        cases.write_cases(results / cases.CASES, cases.pool_cases(rows))
        cases.write_regions(results / REGIONS, rows)
        write_index(results / INDEX, {row.folder.name: row.summary for row in rows if not row.duplicate_of})
        _write_qupath_project(results, rows)
    return rows


def _facts(row: Row) -> dict[str, object]:
    summary = row.summary
    return {
        "slide": row.name,
        "status": row.status,
        "message": row.message,
        "output": row.folder.name,
        "nuclei": summary.nuclei,
        "mpp": summary.mpp,
        "mpp_source": summary.mpp_source,
        "flags": "; ".join(summary.flags),
        "model": summary.model,
        "path": summary.path,
        "assay": getattr(summary, "assay", None),
        "model_version": summary.settings.model_checksum[:8] if summary.settings else None,
        "duplicate_of": row.duplicate_of,
        **review_columns(row.review),
        **summary.figures,
        **summary.scores,
    }


def _write_summaries(path: Path, rows: list[Row]) -> None:
    lines = [_facts(row) for row in rows]
    ours = dict.fromkeys(name for line in lines for name in line)
    for line, row in zip(lines, rows, strict=True):
        line |= {f"manifest_{name}" if name in ours else name: value for name, value in row.columns.items()}
    write_csv(path, lines, ours or ("slide", "status", "message", "output", "nuclei"))


def _write_qupath_project(results: Path, rows: list[Row]) -> None:
    """Paths and names reach QuPath percent-encoded, so that none can end a line, a field or a Groovy string."""
    shown = [row for row in rows if row.summary.has_results and not row.duplicate_of]
    namesakes, lines = Counter(row.name for row in shown), []
    for row in shown:
        summary = row.summary
        assert summary.settings is not None
        name = row.name if namesakes[row.name] == 1 else summary.path
        fields = (
            row.path.as_uri(),
            row.folder.name,
            summary.reader,
            quote(name, safe=""),
            getattr(summary, "assay", None),
        )
        lines.append("\t".join(map(str, (*fields, *summary.settings.mpp))) + "\n")
    files.write(results / QUPATH_SLIDES, "".join(lines))
    files.write(results / QUPATH_SCRIPT, template(QUPATH_SCRIPT).render(results=results.resolve().as_uri()))
