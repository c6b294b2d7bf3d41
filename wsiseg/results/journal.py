"""The journal of a results folder: which path has its results in which folder, and what is known of its file.

It has a line for each change, so that a change costs the same however many slides there are, and a run learns what
another has done by reading on. It holds no results: were it lost, each folder would be listed by its own summary.
"""

import os
import uuid
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import quote, unquote_to_bytes

from pydantic import BaseModel, BeforeValidator, Field, PlainSerializer, ValidationError

from wsiseg import files
from wsiseg.geometry import Pair

JOURNAL = ".journal"

# Percent-encoded in the journal, as JSON cannot hold a file name that is not UTF-8.
AnyPath = Annotated[
    Path,
    BeforeValidator(lambda value: os.fsdecode(unquote_to_bytes(value)) if isinstance(value, str) else value),
    PlainSerializer(lambda path: quote(os.fsencode(path))),
]


class Note(BaseModel, frozen=True):
    """Why the last attempt at a slide left its earlier results standing."""

    status: Literal["pending", "failed"]
    message: str


class Content(BaseModel, frozen=True):
    """The checksum of a slide's files and the pixel size that they claim, which hold while their `stamp` does."""

    stamp: str
    checksum: str
    file_mpp: Pair | None
    # The wsiseg that read the pixel size, since a later one may read it better.
    release: str = ""


class Analysis(BaseModel, frozen=True):
    """What makes the copies of one slide separate analyses.

    `regions` is a checksum. `truth` is a path, or empty if a file was looked for in vain. The rest is a manifest's.
    """

    regions: str | None = None
    truth: str | None = None
    mpp: float | None = None
    assay: str | None = None


class Listing(BaseModel, frozen=True):
    """One slide's path. With no `folder`, the path is no longer listed.

    `others` are further files of its DICOM series. `earlier` is the checksum of the results that its folder still
    holds of a file that has been replaced. `is_copy` says that it came to a folder that another path had first,
    and `is_rechecked` that its results of format 1 were found to be sound.
    """

    path: AnyPath
    name: str = ""
    folder: str | None = Field(default=None, pattern=r"^[^./\\][^/\\]*$")
    others: tuple[AnyPath, ...] = ()
    columns: dict[str, str] = {}
    content: Content | None = None
    earlier: str | None = None
    analysis: Analysis = Analysis()
    note: Note | None = None
    is_copy: bool = False
    is_seen: bool = True
    is_rechecked: bool = False

    def changed(self, **fields: object) -> Listing:
        return self.model_copy(update=fields)


class Journal:
    """Anyone may read it. Whoever writes holds the results folder's lock, and has just called `catch_up`."""

    def __init__(self, results: Path) -> None:
        self._path = results / JOURNAL
        self._start_afresh(b"")
        self.catch_up()

    def _start_afresh(self, heading: bytes) -> None:
        self._heading, self._offset, self._lines = heading, len(heading), 0
        self.listings: dict[Path, Listing] = {}
        self._by_folder: dict[str, dict[Path, Listing]] = defaultdict(dict)
        self._by_checksum: dict[str, dict[Path, Listing]] = defaultdict(dict)

    def catch_up(self) -> None:
        """Read what is new. A line that a power cut has torn is passed over."""
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            if (heading := file.readline()) != self._heading:
                self._start_afresh(heading)
            file.seek(self._offset)
            for line in takewhile(lambda line: line.endswith(b"\n"), file):
                self._offset, self._lines = self._offset + len(line), self._lines + 1
                if not line.isspace():
                    with suppress(ValidationError):
                        self._take(Listing.model_validate_json(line))

    def _take(self, listing: Listing) -> None:
        if former := self.listings.pop(listing.path, None):
            for index in self._indexes(former):
                index.pop(listing.path, None)
        if listing.folder:
            self.listings[listing.path] = listing
            for index in self._indexes(listing):
                index[listing.path] = listing

    def _indexes(self, listing: Listing) -> list[dict[Path, Listing]]:
        checksums = filter(None, (listing.content.checksum if listing.content else None, listing.earlier))
        return [self._by_folder[listing.folder or ""], *(self._by_checksum[checksum] for checksum in checksums)]

    def in_folder(self, folder: str) -> list[Listing]:
        return list(self._by_folder.get(folder, {}).values())

    def with_checksum(self, checksum: str) -> list[Listing]:
        return list(self._by_checksum.get(checksum, {}).values())

    def assume(self, listings: Iterable[Listing]) -> None:
        """Change what this process knows, but not the file."""
        for listing in listings:
            self._take(listing)

    def write(self, listings: Iterable[Listing]) -> None:
        """Record those of `listings` that are news."""
        news = [listing for listing in listings if listing != self.listings.get(listing.path)]
        if news and self._heading and self._lines < 10 * len(self.listings) + 100:
            with self._path.open("ab") as file:
                file.write(_lines(news))
        elif news:  # A new heading tells other readers to start again.
            latest = self.listings | {listing.path: listing for listing in news}
            files.write(self._path, uuid.uuid4().hex.encode() + _lines(latest.values()))
        self.catch_up()


def _lines(listings: Iterable[Listing]) -> bytes:
    """The line break in front ends whatever a full disk has left unfinished."""
    return "".join(["\n", *(f"{each.model_dump_json(exclude_defaults=True)}\n" for each in listings)]).encode()
