"""The slide that some results were found on. It is given out only while its content is what was analysed."""

from functools import lru_cache
from pathlib import Path

from wsiseg.errors import SlideError
from wsiseg.results.journal import Journal, Listing
from wsiseg.results.ledger import own_listing
from wsiseg.results.maps import read_overview
from wsiseg.results.summary import Summary
from wsiseg.slides import formats
from wsiseg.slides.opening import open_slide
from wsiseg.slides.slide import Slide


class SlideChangedError(SlideError):
    """A slide's file is gone, or is no longer the one that its results were found on."""


class Source:
    """`listing` says where the slide is. Without it, the results folder is asked."""

    def __init__(self, folder: Path, summary: Summary, listing: Listing | None = None) -> None:
        assert summary.settings is not None
        self._folder, self._summary, self._checksum = folder, summary, summary.settings.slide_checksum
        self._listing = listing or _listing(folder, summary)
        content = self._listing.content
        self._sound_stamp = content.stamp if content and content.checksum == self._checksum else summary.slide_stamp
        self._files = self._find_files()

    def _find_files(self) -> tuple[Path, ...]:
        path = self._listing.path
        self._require_path()
        return path, *(self._listing.others or _rest_of_series(path)), *formats.companions(path)

    def _require_path(self) -> None:
        if not self._listing.path.exists():
            raise SlideChangedError(
                f"{self._summary.slide}: the slide is no longer at {self._summary.path}. Connect its drive or, if it "
                "has moved, give its new place to `wsiseg run` with the same results folder, which keeps its results."
            )

    def check(self) -> None:
        """Raise unless the content is what was analysed. Only files that have been touched are read through."""
        self._require_path()
        stamp = formats.stamp(self._files)
        if stamp != self._sound_stamp and _digest(self._files, stamp) != self._checksum:
            raise SlideChangedError(
                f"{self._summary.slide}: {self._summary.path} has changed since it was analysed, so its outlines "
                "would not fit. Put the earlier file back, or segment the new one with `wsiseg run`."
            )

    def open(self) -> Slide:
        """With the stored overview among its levels, if there is one."""
        self.check()
        slide = open_slide(self._listing.path)
        if (slide.canvas.right, slide.canvas.bottom) != (self._summary.width_px, self._summary.height_px):
            slide.close()
            raise SlideChangedError(
                f"{self._summary.slide}: an earlier wsiseg read this slide at another size, so its outlines would "
                "not fit. Segment it again with `wsiseg run --overwrite`."
            )
        # Of levels with one scale a view takes the first, and one from a coarser page is many times quicker to decode.
        overview = read_overview(self._folder)
        slide.levels = [slide.levels[0], *([overview] if overview else []), *reversed(slide.levels[1:])]
        return slide


def _listing(folder: Path, summary: Summary) -> Listing:
    """Of the paths that share a folder, one that is there."""
    folder = folder.resolve()
    listings = Journal(folder.parent).in_folder(folder.name) or [own_listing(folder, summary)]
    return max(listings, key=lambda listing: listing.path.exists())


def _rest_of_series(path: Path) -> list[Path]:
    """The other files of a DICOM slide, which format 1 did not note, in the order in which it summed them."""
    if not path.is_file() or not formats.is_dicom(path):
        return []
    others = [other for other in formats.series_files(path) if other != path]
    return sorted(others, key=lambda other: -other.stat().st_size)


@lru_cache(maxsize=4096)
def _digest(files: tuple[Path, ...], _stamp: str) -> str:
    return formats.digest(files)
