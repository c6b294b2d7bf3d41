"""`summary.json`, the record of one slide, and the names of the files beside it."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from wsiseg import files
from wsiseg.errors import SlideError
from wsiseg.geometry import Box, Pair
from wsiseg.results.provenance import Provenance
from wsiseg.slides.pixel_size import MppSource

FORMAT_VERSION = 1

SUMMARY = "summary.json"
# A pending or failed attempt on a slide whose folder holds earlier results, which it must leave as they are.
ATTEMPT = "attempt.json"
MASK = "nuclei.ome.zarr"
TABLE = "nuclei.parquet"
GEOJSON = "nuclei.geojson.zip"
REGIONS = "regions.csv"
REPORT = "report.html"
PICTURES = "report.json"
THUMBNAIL = "thumbnail.jpg"
OUTPUTS = (MASK, TABLE, GEOJSON, REGIONS, PICTURES, THUMBNAIL, REPORT)

Status = Literal["pending", "done", "empty", "partial", "failed"]
Figures = dict[str, float | None]


class Region(BaseModel):
    name: str
    kind: str
    nuclei: int
    figures: Figures


class Summary(BaseModel):
    """docs/outputs.md describes the fields. Those after `columns` are filled in with the results."""

    format_version: int = FORMAT_VERSION
    slide: str
    path: str
    status: Status
    message: str = ""
    columns: dict[str, str] = {}

    nuclei: int | None = None
    figures: Figures = {}
    flags: dict[str, str] = {}
    regions: list[Region] = []
    scores: dict[str, float] = {}
    unreadable_px: list[Box] = []

    width_px: int | None = None
    height_px: int | None = None
    mpp: float | None = None
    mpp_source: MppSource | None = None
    file_mpp: Pair | None = None
    geojson_offset_px: tuple[int, int] | None = None
    reader: str | None = None
    focal_plane: int | None = None
    icc_profile: Literal["none", "present, not applied"] | None = None

    settings: Provenance | None = None
    model: str | None = None
    model_licence: str | None = None
    devices: list[str] = []
    versions: dict[str, str] = {}
    seconds: dict[str, float] = {}
    slide_stamp: str | None = None
    truth_stamp: str | None = None

    @property
    def has_results(self) -> bool:
        return self.settings is not None

    @property
    def succeeded(self) -> bool:
        return self.status in ("done", "empty")

    def save(self, path: Path) -> None:
        files.write(path, self.model_dump_json(indent=1))


def read_summary(path: Path) -> Summary | None:
    """None if there is no such file."""
    try:
        summary = Summary.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError as error:
        raise SlideError(f"{path}: damaged, or not wsiseg's. Move its folder away, or use --overwrite.") from error
    if summary.format_version > FORMAT_VERSION:
        raise SlideError(f"{path}: made by a newer wsiseg. Upgrade wsiseg, or use another output folder.")
    return summary


def latest_summary(folder: Path) -> Summary | None:
    """How the last run left a slide."""
    try:
        return read_summary(folder / ATTEMPT) or read_summary(folder / SUMMARY)
    except SlideError as error:
        return Summary(slide=folder.name, path="", status="failed", message=files.printable(error))
