"""The files that cover a whole batch, rebuilt from the slides' summaries."""

import logging
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from wsiseg import files
from wsiseg.report.index import write_index
from wsiseg.report.pages import template
from wsiseg.results import cases
from wsiseg.results.ledger import SUMMARY_CSV, Row, read_ledger
from wsiseg.results.locks import locked
from wsiseg.results.publishing import SET_ASIDE
from wsiseg.results.reviews import review_columns
from wsiseg.results.spreadsheet import write_csv
from wsiseg.results.summary import REGIONS

INDEX = "index.html"
QUPATH_SCRIPT = "qupath_project.groovy"
QUPATH_SLIDES = "qupath_slides.tsv"
BATCH_FILES = (SUMMARY_CSV, cases.CASES, REGIONS, INDEX, QUPATH_SCRIPT, QUPATH_SLIDES)

log = logging.getLogger("wsiseg")


def refresh(results: Path) -> list[Row]:
    """Write the batch's files again, and return what they were built from."""
    with locked(results):
        rows = read_ledger(results)
        _write_summaries(results / SUMMARY_CSV, rows)
        _make_way(results / cases.CASES, cases.CASE_COLUMNS)
        _make_way(results / REGIONS, cases.REGION_COLUMNS)
        pooled = cases.pool_cases(rows)
        cases.write_cases(results / cases.CASES, pooled)
        cases.write_regions(results / REGIONS, rows)
        write_index(results / INDEX, rows, pooled)
        _write_qupath_project(results, rows)
    return rows


def _make_way(path: Path, columns: tuple[str, ...]) -> None:
    """Format 1 had no such table, so a user may keep one of their own under its name. That is set aside."""
    with suppress(FileNotFoundError):
        with path.open("rb") as file:
            heading = file.readline(10_000)
        if heading and not all(name.encode() in heading for name in columns):
            aside = path.parent / SET_ASIDE / f"{path.stem}-{int(time.time())}{path.suffix}"
            aside.parent.mkdir(exist_ok=True)
            path.rename(aside)
            log.warning("%s was not wsiseg's, and has been moved to %s.", path, aside)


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
        "assay": summary.assay,
        "model_version": summary.model_version,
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
            summary.assay,
        )
        lines.append("\t".join(map(str, (*fields, *summary.settings.mpp))) + "\n")
    files.write(results / QUPATH_SLIDES, "".join(lines))
    files.write(results / QUPATH_SCRIPT, template(QUPATH_SCRIPT).render(results=results.resolve().as_uri()))
