"""One slide's results, opened for reading and export."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from wsiseg.errors import SlideError, UsageError
from wsiseg.geometry import Box
from wsiseg.results import exports
from wsiseg.results.ground import read_ground
from wsiseg.results.summary import MASK, SUMMARY, TABLE, Summary, read_summary
from wsiseg.results.table import open_table
from wsiseg.slides.annotations import Annotation

if TYPE_CHECKING:
    import zarr
    from PIL.Image import Image


@dataclass(frozen=True)
class Result:
    """A slide's folder and its summary. Only a slide that is done, empty or partial has a table and a mask."""

    folder: Path
    summary: Summary

    def __repr__(self) -> str:
        return f"Result({self.summary.slide!r}, {self.summary.status}, nuclei={self.summary.nuclei})"

    def _file(self, name: str) -> Path:
        if not self.summary.has_results:
            raise SlideError(
                f"{self.summary.slide} has no results, as it is {self.summary.status}. {self.summary.message}"
            )
        if not (self.folder / name).exists():
            raise SlideError(f"{self.folder / name} is missing. Run the slide again.")
        return self.folder / name

    def table(self, columns: list[str] | None = None) -> pa.Table:
        """One row per nucleus; `outline` is WKB."""
        return open_table(self._file(TABLE)).read(columns)

    def nuclei(self, box: tuple[float, float, float, float], columns: list[str] | None = None) -> pa.Table:
        """The rows of the nuclei whose bounding boxes reach into (left, top, right, bottom), in level-0 pixels."""
        return open_table(self._file(TABLE)).within(Box(*box), columns)  # type: ignore[arg-type]

    def batches(self, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        """Every row of the table, some thousands at a time."""
        return open_table(self._file(TABLE)).batches(columns)

    def regions(self) -> list[Annotation]:
        """The regions and TMA cores, each with its `name`, `kind` and level-0 `polygon`. Format 1 kept no polygons."""
        ground = read_ground(self.folder)
        return ground.regions if ground else []

    def overlay(
        self, box: tuple[float, float, float, float] | None = None, colour_by: str | None = None, legend: bool = True
    ) -> "Image":
        """The viewer's picture of (left, top, right, bottom) in level-0 pixels, or of the whole slide."""
        from wsiseg.results.overlay import overlay

        self._file(TABLE)
        return overlay(self, box, colour_by, legend)

    def mask(self, level: int = 0) -> "zarr.Array[Any]":
        """A level of the mask, which is read only where it is indexed."""
        import zarr

        return zarr.open_array(self._file(MASK), path=str(level), mode="r")

    def export(self, path: str | Path, to: exports.Format, cell_radius: float | None = None) -> None:
        """Write the nuclei as `wsiseg export` does. With `cell_radius`, in µm, they are also grown into cells."""
        self._file(TABLE)
        exports.export(self, Path(path), to, cell_radius)

    def to_csv(self, path: str | Path) -> None:
        """The table with its outlines as WKT."""
        self.export(path, "csv")

    def to_tiatoolbox(self, path: str | Path) -> None:
        """A TIAToolbox annotation store, keyed by id, in level-0 pixels."""
        self.export(path, "tiatoolbox")


def open_result(folder: str | Path) -> Result:
    """The results in one slide's folder, which the `output` column of `summary.csv` names."""
    summary = read_summary(Path(folder, SUMMARY)) if Path(folder).is_dir() else None
    if summary is None:
        raise UsageError(
            f"{folder}: holds no {SUMMARY}. Give one slide's folder, from the output column of summary.csv."
        )
    return Result(Path(folder), summary)
