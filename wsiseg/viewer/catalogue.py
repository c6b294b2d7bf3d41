"""The batch's slides as they are now. A run may be adding to them or replacing their results."""

import hashlib
import os
import threading
from collections import OrderedDict
from pathlib import Path

from wsiseg.errors import UsageError
from wsiseg.results.journal import JOURNAL
from wsiseg.results.ledger import Row, read_ledger, slide_folders
from wsiseg.results.reviews import REVIEWS, nuclei_identity
from wsiseg.results.source import SlideChangedError
from wsiseg.results.summary import SUMMARY
from wsiseg.viewer.shown import ShownSlide

KEPT_OPEN = 3
NO_SUCH_SLIDE = "This batch has no such slide. Choose one from the list."

Stamp = tuple[int, int, int] | None


def version_of(row: Row) -> str | None:
    """Names what is drawn of a slide: its nuclei, then a dash, then what is derived from them."""
    summary = row.summary
    if not summary.has_results:
        return None
    derived = summary.path, summary.format_version, summary.figures, summary.scores, summary.truth_stamp
    regions = [region.name for region in summary.regions], summary.settings and summary.settings.regions_checksum
    return f"{nuclei_identity(summary)}-{hashlib.sha256(ascii((derived, regions)).encode()).hexdigest()[:8]}"


def _stamp(*path: str | Path) -> Stamp:
    try:
        facts = os.stat(os.path.join(*path))
    except OSError:
        return None
    return facts.st_ino, facts.st_mtime_ns, facts.st_size


class Catalogue:
    """A slide's id is its folder's name. Duplicates are left out. Any thread may call any method."""

    def __init__(self, results: Path) -> None:
        self.results = results
        self._lock = threading.RLock()
        self._rows: dict[str, Row] = {}
        self._journal: Stamp = None
        self._stamps: dict[str, tuple[Stamp, Stamp]] = {}
        self._shown: OrderedDict[tuple[str, str], ShownSlide] = OrderedDict()

    def _stamps_of(self, folder: str) -> tuple[Stamp, Stamp]:
        return _stamp(self.results, folder, SUMMARY), _stamp(self.results, folder, REVIEWS)

    def rows(self) -> dict[str, Row]:
        """By id. The ledger is read again only if some file of it has changed."""
        with self._lock:
            journal = _stamp(self.results, JOURNAL)
            stamps = {folder: self._stamps_of(folder) for folder in slide_folders(self.results)}
            if (journal, stamps) != (self._journal, self._stamps):
                self._rows = {row.folder.name: row for row in read_ledger(self.results) if not row.duplicate_of}
                self._journal, self._stamps = journal, stamps
            return self._rows

    def row(self, slide: str) -> Row:
        """With today's results. Its review, name and path may be as old as the last call of `rows`."""
        row, stamps = self._rows.get(slide), self._stamps.get(slide)
        if row is None or stamps is None or stamps[0] != _stamp(self.results, slide, SUMMARY):
            row = self.rows().get(slide)
        if row is None:
            raise UsageError(NO_SUCH_SLIDE)
        return row

    def shown(self, slide: str, version: str) -> ShownSlide:
        """The slide, if its results are still those of `version` and its file is the one that they were found on."""
        row = self.row(slide)
        shown = self._shown.get((slide, version))
        if (shown is None or shown.row is not row) and version_of(row) != version:
            raise SlideChangedError(f"{row.name}: its results have just changed.")
        shown = shown or self._keep((slide, version), ShownSlide(row))
        shown.row = row
        shown.check()
        return shown

    def _keep(self, key: tuple[str, str], shown: ShownSlide) -> ShownSlide:
        with self._lock:
            kept = self._shown.setdefault(key, shown)
            if kept is not shown:
                shown.close()
            while len(self._shown) > KEPT_OPEN:
                self._shown.popitem(last=False)[1].close()
            return kept

    def close(self) -> None:
        with self._lock:
            while self._shown:
                self._shown.popitem()[1].close()
