"""Which folder of the results each slide has. A path takes one when it is first seen, and its content then decides."""

import hashlib
import itertools
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from wsiseg.files import printable
from wsiseg.inputs.entries import Entry
from wsiseg.results import publishing
from wsiseg.results.journal import Analysis, Content, Journal, Listing, Note
from wsiseg.results.ledger import MARKER, own_listing, slide_folders, stored_summary
from wsiseg.results.locks import locked
from wsiseg.results.summary import SUMMARY, Status, Summary
from wsiseg.slides import formats


def blank_summary(entry: Entry, status: Status, message: str = "") -> Summary:
    path = printable(entry.path)
    return Summary(slide=entry.name, path=path, status=status, message=printable(message), columns=entry.columns)


def regions_checksum(entry: Entry) -> str | None:
    return formats.digest((entry.roi,)) if entry.roi else None


class Places:
    """The journal, as one run keeps it. `entries` are all the slides of the command, those of other shards too."""

    def __init__(self, results: Path, entries: Sequence[Entry]) -> None:
        self.results, self._journal = results, Journal(results)
        self._entries = {entry.path: entry for entry in entries}

    @contextmanager
    def _editing(self) -> Iterator[Journal]:
        with locked(self.results):
            self._journal.catch_up()
            yield self._journal

    def register(self, entries: Sequence[Entry]) -> None:
        """List `entries`, if only as pending, and note which listed slides this run has seen."""
        with self._editing() as journal:
            journal.write(self._unlisted_folders())
            journal.write([self._as_seen_now(listing) for listing in list(journal.listings.values())])
            self._list(entries)

    def preview(self) -> None:
        """Know what `register` would, and write nothing."""
        if (self.results / MARKER).exists():
            self._journal.assume(self._unlisted_folders())

    @cached_property
    def has_moved_slides(self) -> bool:
        return any(map(self._has_moved, self._journal.listings.values()))

    def _unlisted_folders(self) -> list[Listing]:
        found: dict[Path, Listing] = {}
        for name in slide_folders(self.results):
            summary = None if self._journal.in_folder(name) else stored_summary(self.results / name)
            if summary and summary.path and (summary.has_results or Path(summary.path) not in found):
                found[Path(summary.path)] = own_listing(self.results / name, summary)
        return [listing for path, listing in found.items() if path not in self._journal.listings]

    def _as_seen_now(self, listing: Listing) -> Listing:
        """A row goes when its folder has been deleted, or when it stood for a fault that is no more."""
        if listing.path in self._entries:
            return listing.changed(is_seen=os.path.exists(listing.path))
        folder = self._folder(listing)
        if listing.content is None and _is_put_right(listing.path):
            publishing.retire(folder)
        return listing.changed(is_seen=False) if (folder / MARKER).exists() else Listing(path=listing.path)

    def _list(self, entries: Sequence[Entry]) -> None:
        listings: list[Listing] = []
        for entry in entries:
            listing = self.known(entry) or Listing(
                path=entry.path, folder=self._new_folder(entry), is_seen=os.path.exists(entry.path)
            )
            listing = listing.changed(
                name=entry.name, others=entry.others, columns=_merged(listing.columns, entry.columns)
            )
            self._open_folder(entry, listing)
            listings.append(listing)
        self._journal.write(listings)

    def _new_folder(self, entry: Entry) -> str:
        """Its name's folder, unless that is another slide's."""
        path = printable(entry.path)
        identities = itertools.chain([entry.name, path], (f"{path} {number}" for number in itertools.count()))
        names = (_folder_name(entry.name, identity) for identity in identities)
        return next(name for name in names if self._is_free(name))

    def _is_free(self, name: str) -> bool:
        summary = stored_summary(self.results / name)
        return not self._journal.in_folder(name) and not (summary and summary.path)

    def _open_folder(self, entry: Entry, listing: Listing) -> None:
        folder = self._folder(listing)
        if not (folder / MARKER).exists():
            folder.mkdir(exist_ok=True)
            (folder / MARKER).touch()
            if not (folder / SUMMARY).exists():
                blank_summary(entry, "pending").save(folder / SUMMARY)

    def _folder(self, listing: Listing) -> Path:
        assert listing.folder is not None
        return self.results / listing.folder

    def known(self, entry: Entry) -> Listing | None:
        return self._journal.listings.get(entry.path)

    def listing(self, entry: Entry) -> Listing:
        """As it is now. A slide whose row or folder has gone since the run began is listed again."""
        self._journal.catch_up()
        if not (listing := self.known(entry)) or not (self._folder(listing) / MARKER).exists():
            with self._editing():
                self._list([entry])
        return self._journal.listings[entry.path]

    def folder_of(self, entry: Entry) -> Path:
        return self._folder(self.listing(entry))

    def update(self, entry: Entry, **fields: object) -> None:
        if (listing := self.known(entry)) and listing.changed(**fields) != listing:
            with self._editing() as journal:
                journal.write([latest.changed(**fields)] if (latest := self.known(entry)) else [])

    def note(self, entry: Entry, note: Note | None) -> None:
        """Say how an attempt stands, leaving whatever results the folder holds as they are."""
        self.update(entry, note=note)
        folder = self.folder_of(entry)
        summary = stored_summary(folder)
        if summary is None or (summary.path and not summary.has_results):
            stub = blank_summary(entry, note.status, note.message) if note else blank_summary(entry, "pending")
            if stub != summary:
                stub.save(folder / SUMMARY)

    def original(self, entry: Entry, summary: Summary) -> Listing | None:
        """The listing of the file that `summary` is named after, if `entry` is a copy of it and it is unchanged."""
        for other in self._others(entry.path, self.listing(entry).folder):
            files = (other.path, *other.others, *formats.companions(other.path))
            with suppress(OSError):
                if other.content and printable(other.path) == summary.path:
                    return other if formats.stamp(files) == other.content.stamp else None
        return None

    def place(self, entry: Entry, content: Content) -> Path:
        """Give a slide the folder that its content calls for. The caller holds the lock of the one that it has."""
        before = self.listing(entry)
        if before == self._identified(before, entry, content) and self._holds(before.folder, content):
            return self._folder(before)
        with self._editing() as journal:
            before = self.known(entry) or before
            listing = self._identified(before, entry, content)
            folder = self._choose(before, listing) or self._new_folder(entry)
            if folder == before.folder:
                journal.write([listing])
            else:
                self._move(entry, listing, folder)
        return self.results / folder

    def expected_folder(self, entry: Entry, content: Content) -> Path | None:
        """The folder that `place` would give, unless that is a new one."""
        before = self.known(entry) or Listing(path=entry.path)
        folder = self._choose(before, self._identified(before, entry, content))
        return self.results / folder if folder else None

    def _identified(self, listing: Listing, entry: Entry, content: Content) -> Listing:
        held = self._held(listing.folder)
        earlier = held if held != content.checksum else None
        return listing.changed(content=content, earlier=earlier, analysis=_analysis(entry, listing))

    def _held(self, folder: str | None) -> str | None:
        """The checksum of the slide whose results a folder holds."""
        summary = stored_summary(self.results / folder) if folder else None
        return summary.settings.slide_checksum if summary and summary.settings else None

    def _holds(self, folder: str | None, content: Content) -> bool:
        return self._held(folder) == content.checksum

    def _others(self, path: Path, folder: str | None) -> list[Listing]:
        return [other for other in self._journal.in_folder(folder or "") if other.path != path]

    def _choose(self, before: Listing, listing: Listing) -> str | None:
        """Where its results are, else where a copy's will be, else its own folder. None stands for a new one."""
        assert listing.content is not None
        content, sharers = listing.content, self._others(listing.path, listing.folder)
        is_new_content = not _has_content(before, content)
        may_stay = not is_new_content and before.analysis == listing.analysis
        may_stay = may_stay or all(self._agrees(listing, other) for other in sharers if not self._will_change(other))
        if may_stay and self._holds(listing.folder, content):
            return listing.folder
        fitting = [
            other
            for other in self._journal.with_checksum(content.checksum)
            if other.folder != listing.folder and self._may_join(listing, other)
        ]
        for other in sorted(fitting, key=lambda other: not self._has_moved(other)):
            if self._holds(other.folder, content):
                return other.folder
        for other in fitting if is_new_content else []:
            if _has_content(other, content):
                return other.folder
        return listing.folder if may_stay and all(_has_content(other, content) for other in sharers) else None

    def _may_join(self, listing: Listing, other: Listing) -> bool:
        assert listing.content is not None
        if _has_content(other, listing.content):
            return self._agrees(listing, other)
        # The file of `other` has been replaced, so only the results that it has left can tell.
        folder = self._folder(other)
        summary = stored_summary(folder)
        return summary is not None and _same_nuclei(listing.analysis, own_listing(folder, summary).analysis)

    def _agrees(self, listing: Listing, other: Listing) -> bool:
        """Whether two paths ask for one analysis. Another run may have been silent on true nuclei or the assay."""
        ours, theirs = listing.analysis, other.analysis
        if other.path in self._entries:
            return ours == theirs
        has_other_truth = ours.truth != theirs.truth and None not in (ours.truth, theirs.truth)
        return _same_nuclei(ours, theirs) and (not has_other_truth or self._has_moved(other))

    def _will_change(self, other: Listing) -> bool:
        """Whether this run has yet to record another analysis for it."""
        entry = self._entries.get(other.path)
        return entry is not None and _analysis(entry, other) != other.analysis

    def _has_moved(self, other: Listing) -> bool:
        return other.path not in self._entries and not os.path.exists(other.path)

    def _move(self, entry: Entry, listing: Listing, folder: str) -> None:
        """A path that has gone hands its row on, with what people said of it."""
        if not self._others(listing.path, listing.folder):
            publishing.retire(self._folder(listing))
        there = self._others(listing.path, folder)
        gone = sorted(filter(self._has_moved, there), key=lambda other: other.path.name != entry.path.name)[:1]
        listing = listing.changed(folder=folder, earlier=None, note=None, is_copy=bool(there), is_rechecked=False)
        for other in gone:
            columns = _merged(other.columns, listing.columns)
            listing = listing.changed(columns=columns, is_copy=other.is_copy, is_rechecked=other.is_rechecked)
        self._open_folder(entry, listing)
        self._journal.write([listing, *(Listing(path=other.path) for other in gone)])


def _analysis(entry: Entry, listing: Listing) -> Analysis:
    truth = printable(entry.truth) if entry.truth else "" if entry.truth_problem else listing.analysis.truth
    assay = None if entry.assay == "auto" else entry.assay
    return Analysis(regions=regions_checksum(entry), truth=truth, mpp=entry.mpp, assay=assay)


def _same_nuclei(one: Analysis, other: Analysis) -> bool:
    assays = {one.assay, other.assay} - {None}
    return (one.regions, one.mpp) == (other.regions, other.mpp) and len(assays) < 2


def _has_content(listing: Listing, content: Content) -> bool:
    return listing.content is not None and listing.content.checksum == content.checksum


def _merged(earlier: dict[str, str], later: dict[str, str]) -> dict[str, str]:
    """Columns stay until a manifest gives them another value."""
    given = {name.casefold() for name in later}
    return later | {name: value for name, value in earlier.items() if name.casefold() not in given}


def _is_put_right(path: Path) -> bool:
    """Whether a path that never gave a slide is now a folder that can be searched, or is gone from a mounted disk."""
    try:
        if os.path.lexists(path):
            return path.is_dir() and not formats.is_zarr(path) and os.access(path, os.R_OK | os.X_OK)
        return any(path.parent.iterdir())
    except OSError:
        return False


def _folder_name(name: str, identity: str) -> str:
    """Without dots, since QuPath cuts a path at ".zarr". The hash keeps apart what the slug runs together."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    slug = re.sub(r"[^A-Za-z0-9-]+", "_", plain)[-80:].strip("_-") or "slide"
    return f"{slug}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"
