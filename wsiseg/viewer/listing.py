"""What the page is told of each slide, without opening it."""

from wsiseg.errors import without_name
from wsiseg.report.concerns import LOOK, Concern, of_batch
from wsiseg.results.cases import said
from wsiseg.results.ledger import Row
from wsiseg.viewer.catalogue import version_of
from wsiseg.viewer.lines import slide_figures
from wsiseg.viewer.reviewing import review_state
from wsiseg.viewer.shown import Json

# The page has a badge for each status already.
STATUSES = ("failed", "pending", "empty")
WAITING = "This slide is waiting for its turn. It will appear here when a run has finished it."


def batch_list(rows: list[Row]) -> list[Json]:
    return [_listed(row, concerns) for row, concerns in zip(rows, of_batch(rows), strict=True)]


def details(rows: list[Row], index: int) -> Json:
    """Of one row. The others show whether it is unusual."""
    row, concerns = rows[index], of_batch(rows)[index]
    found = _listed(row, concerns) | review_state(row) | {"figures": slide_figures(row.summary)}
    if row.summary.has_results:
        return found | {"warnings": [_warning(concern) for concern in concerns]}
    failure = f"This slide failed: {without_name(row.message, row.name)}"
    return found | {"warnings": [], "message": WAITING if row.status == "pending" else failure}


def _listed(row: Row, concerns: list[Concern]) -> Json:
    pressing = [concern.kind for concern in concerns if concern.kind.is_pressing]
    return {
        "id": row.folder.name,
        "name": row.name,
        "case": said(row, "case"),
        "status": row.status,
        "nuclei": row.summary.nuclei,
        "flags": [{"name": kind.name, "level": kind.level} for kind in pressing if kind.name not in STATUSES],
        "rank": pressing[0].rank if pressing else None,
        "verdict": row.review and row.review.verdict,
        "version": version_of(row),
    }


def _warning(concern: Concern) -> Json:
    kind = concern.kind
    remedy = kind.remedy.replace(LOOK, "Look at the outlines")
    return {"title": kind.title, "level": kind.level, "words": f"{concern.words} {remedy}".strip()}
