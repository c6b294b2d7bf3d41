"""`summary.json`, the record of one slide, and the names of the files beside it."""

from pathlib import Path
from typing import Literal

import orjson
from pydantic import BaseModel

from wsiseg import files
from wsiseg.errors import SlideError
from wsiseg.geometry import Box, Pair
from wsiseg.measurements.grading import Grading
from wsiseg.results import migration
from wsiseg.results.provenance import Provenance
from wsiseg.results.sums import Figures, Sums
from wsiseg.slides.pixel_size import MppSource

FORMAT_VERSION = 2

SUMMARY = "summary.json"
MASK = "nuclei.ome.zarr"
TABLE = "nuclei.parquet"
GEOJSON = "nuclei.geojson.zip"
REGIONS = "regions.csv"
REPORT = "report.html"
PICTURES = "report.json"
THUMBNAIL = "thumbnail.jpg"
GROUND = "ground.json"
COVER = "cover.png"
OVERVIEW = "overview.jpg"
COMPARISON = "comparison.parquet"
# The table and mask as they were segmented, once redrawn regions have left some nuclei out.
SEGMENTED = "segmented"
OUTPUTS = (MASK, TABLE, GEOJSON, REGIONS, PICTURES, THUMBNAIL, REPORT, GROUND, COVER, OVERVIEW, COMPARISON, SEGMENTED)

Status = Literal["pending", "done", "empty", "partial", "failed"]
# The class that stands for everything that was analysed.
ALL = "all"
# The flag of a slide whose nuclear index says little, and the figure behind it.
DAB_OUTSIDE, DAB_OUTSIDE_PERCENT = "DAB outside nuclei", "dab_outside_percent"


class Region(BaseModel):
    """A region or a TMA core. A missing core has no nuclei and no figures."""

    name: str
    kind: str
    nuclei: int | None
    figures: Figures
    is_core: bool = False
    is_missing: bool = False
    case: str = ""
    metadata: dict[str, str] = {}


class Pool(BaseModel):
    """What a slide adds to one row of `cases.csv`. In TMA cores it has their `case`, or else the name of one `core`."""

    case: str = ""
    core: str = ""
    region_class: str
    sums: Sums


class HotSpot(BaseModel):
    """The circle that holds the cells, which are `among` those of one type, or "all"."""

    x_px: float
    y_px: float
    radius_um: float
    percent: float
    among: str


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
    assay: Literal["he", "ihc"] | None = None
    types: tuple[str, ...] = ()
    dab: Grading | None = None
    hot_spot: HotSpot | None = None
    pools: list[Pool] = []
    scores: dict[str, float] = {}
    confusion: dict[str, dict[str, int]] = {}
    truth_notes: list[str] = []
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
    model_version: str | None = None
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
        summary = Summary.model_validate(migration.current(orjson.loads(path.read_bytes())))
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise SlideError(f"{path}: damaged, or not wsiseg's. Move its folder away, or use --overwrite.") from error
    if summary.format_version > FORMAT_VERSION:
        raise SlideError(f"{path}: made by a newer wsiseg. Upgrade wsiseg, or use another output folder.")
    return summary
