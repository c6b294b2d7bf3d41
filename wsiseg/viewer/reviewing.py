"""Taking a reviewer's word, and passing it on to the batch's tables."""

import getpass
import logging
import os
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from wsiseg.errors import SlideError, UsageError, WsisegError
from wsiseg.files import printable
from wsiseg.report.overview import refresh
from wsiseg.results import reviews
from wsiseg.results.ledger import Row

log = logging.getLogger("wsiseg")


class Said(BaseModel):
    """Without a verdict, the review is withdrawn."""

    verdict: reviews.Verdict | None
    note: str = ""


def obstacle(row: Row) -> str | None:
    """Why a slide cannot be reviewed."""
    if not row.summary.has_results:
        return "There are no nuclei to review."
    if not all(os.access(folder, os.W_OK) for folder in (row.folder, row.folder.parent)):
        return "The results folder is read-only, so reviews cannot be saved."
    return None


def review_state(row: Row) -> dict[str, Any]:
    review = earlier = damage = None
    try:
        review = reviews.read_review(row.folder, row.summary)
        earlier = None if review else reviews.earlier_review(row.folder, row.summary)
    except SlideError as error:
        damage = printable(error)
    return {
        "review": review and review.model_dump(mode="json"),
        "earlierReview": earlier and earlier.model_dump(mode="json"),
        "damage": damage,
        "noReviewBecause": obstacle(row),
    }


def record(row: Row, version: str, said: Said) -> None:
    """`version` is what the reviewer saw."""
    if reason := obstacle(row):
        raise UsageError(reason)
    if version.partition("-")[0] != reviews.nuclei_identity(row.summary):
        raise UsageError("A run has replaced its nuclei. Load the page again, and review the new ones.")
    if said.verdict:
        reviews.save_review(row.folder, row.summary, said.verdict, said.note, _user())
    else:
        reviews.withdraw_review(row.folder, row.summary)


def _user() -> str:
    try:
        return printable(getpass.getuser())
    except KeyError, OSError:  # A container's user may have no name.
        return ""


class Tables:
    """Rewrites `summary.csv` and the pooled tables in the background. `problem` says if that last failed."""

    def __init__(self, results: Path) -> None:
        self._results = results
        self._thread = ThreadPoolExecutor(1)
        self._latest: Future[None] | None = None
        self.problem: str | None = None

    def update(self) -> Future[None]:
        """One rewriting that has yet to start serves all who ask meanwhile."""
        if self._latest is None or self._latest.running() or self._latest.done():
            self._latest = self._thread.submit(self._rewrite)
        return self._latest

    def _rewrite(self) -> None:
        try:
            refresh(self._results)
            self.problem = None
        except (WsisegError, OSError) as error:
            self.problem = printable(
                f"Reviews are saved, but the batch's tables could not be rewritten ({error}). "
                "Close them in other programs, then run `wsiseg report`."
            )
            log.warning(self.problem)

    def finish(self) -> None:
        self._thread.shutdown()
