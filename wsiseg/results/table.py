"""The table of nuclei: GeoParquet, with each outline as WKB in level-0 pixels.

A row group holds a run of neighbouring tiles, so the nuclei in a box are read without the rest.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from wsiseg import files
from wsiseg.errors import SlideError, UsageError
from wsiseg.geometry import Box
from wsiseg.measurements import registry
from wsiseg.measurements.grading import Grading
from wsiseg.nuclei.assay import Assay
from wsiseg.segmentation import table as found
from wsiseg.segmentation.membership import members
from wsiseg.segmentation.table import column, packed, unpacked
from wsiseg.slides.annotations import Annotation

ROW_GROUP = 8192
# A group that is at least this long ends where a row of tiles does.
MIN_ROW_GROUP = 1024
OUTLINE, BBOX = "outline", "bbox"
CORNERS = ("xmin", "ymin", "xmax", "ymax")
# Format 1 has no boxes. None of its nuclei reaches further than this from its centre.
MAX_RADIUS_PX = 1024
WKB_HEADER = np.dtype([("little_endian", "u1"), ("type", "<u4"), ("rings", "<u4"), ("points", "<u4")])
COVERING = {"bbox": {corner: [BBOX, corner] for corner in CORNERS}}


def found_rows(nuclei: pa.RecordBatch) -> pa.RecordBatch:
    """Numbered nuclei from the segmentation as rows of the table, without what is derived."""
    boxes = pa.StructArray.from_arrays([nuclei[edge].cast(pa.float32()) for edge in found.EDGES], CORNERS)
    rows = nuclei.select(["id", *(each.name for each in registry.FOUND)])
    return rows.append_column(BBOX, boxes).append_column(OUTLINE, _wkb(*found.rings_of(nuclei)))


def derived_rows(rows: pa.RecordBatch, regions: list[Annotation], assay: Assay, grading: Grading) -> pa.RecordBatch:
    """The rows with their derived columns made anew."""
    columns = {name: rows[name] for name in ("id", *(each.name for each in registry.FOUND))}
    columns |= registry.measure(registry.DERIVED, (rows, grading), len(rows), assay)
    if regions:
        columns |= _region_columns(rows, regions)
    return pa.record_batch(columns | {BBOX: rows[BBOX], OUTLINE: rows[OUTLINE]})


def _region_columns(rows: pa.RecordBatch, regions: list[Annotation]) -> dict[str, pa.Array]:
    pairs = members([region.polygon for region in regions], column(rows, "x_px"), column(rows, "y_px"))
    classes = {kind: index for index, kind in enumerate(dict.fromkeys(each.kind for each in regions if each.kind))}
    by_class = pairs.regrouped(np.array([classes.get(region.kind, -1) for region in regions]))
    starts, names = pairs.starts(len(rows)), pa.array([region.name for region in regions]).take(pairs.groups)
    class_names = pa.array(list(classes), pa.string()).take(by_class.groups)
    return {
        "region": names.take(pa.array(starts[:-1], mask=np.diff(starts) == 0)),
        "regions": pa.ListArray.from_arrays(starts, names),
        "region_classes": pa.ListArray.from_arrays(by_class.starts(len(rows)), class_names),
    }


def public_table(nuclei: pa.RecordBatch, assay: Assay, grading: Grading) -> pa.Table:
    """Numbered nuclei from the segmentation with the columns that users see."""
    rows = derived_rows(found_rows(nuclei), [], assay, grading).drop_columns([BBOX])
    return pa.Table.from_batches([rows]).replace_schema_metadata(_geo())


def _geo(**more: object) -> dict[str, str]:
    """GeoParquet's metadata."""
    outline = {"encoding": "WKB", "geometry_types": ["Polygon"], "crs": None, **more}
    return {"geo": json.dumps({"version": "1.1.0", "primary_column": OUTLINE, "columns": {OUTLINE: outline}})}


def _wkb(starts: NDArray[np.int32], vertices: NDArray[np.integer]) -> pa.Array:
    """Joined from buffers: shapely builds an object for each polygon, and takes four times as long."""
    headers = np.empty((len(starts) - 1, 1), WKB_HEADER)
    headers[:] = 1, 3, 1, 0
    headers["points"][:, 0] = np.diff(starts)
    pieces = packed(np.arange(len(starts)), headers.view(np.uint8)), packed(starts, vertices.astype("<f8"))
    return pc.binary_join_element_wise(*pieces, b"")


def rings_of(outlines: pa.Array | pa.ChunkedArray) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """(starts, vertices) of the column `outline`: nucleus i's closed ring is `vertices[starts[i]:starts[i + 1]]`."""
    whole = outlines.combine_chunks() if isinstance(outlines, pa.ChunkedArray) else outlines
    starts, vertices = unpacked(pc.binary_slice(whole, WKB_HEADER.itemsize, 2**31 - 1), "<f8", 2)
    return starts, vertices.astype(np.int32)


def _row_groups(tiles: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Runs of tiles that lie side by side."""
    waiting: list[pa.RecordBatch] = []
    count, last_right = 0, 0.0
    for tile in filter(len, tiles):
        right = float(column(tile, "x_px").max())
        if count >= (ROW_GROUP if right > last_right else MIN_ROW_GROUP):
            yield pa.concat_batches(waiting)
            waiting, count = [], 0
        waiting.append(tile)
        count, last_right = count + len(tile), right
    if waiting:
        yield pa.concat_batches(waiting)


def write_table(
    path: Path, tiles: Iterable[pa.RecordBatch], regions: list[Annotation], assay: Assay, grading: Grading
) -> None:
    """Stream rows, as `found_rows` or `NucleusTable.batches` gives them, into a file, with their derived columns."""
    nothing = found_rows(found.numbered(found.no_nuclei(), 1))
    schema = derived_rows(nothing, regions, assay, grading).schema.with_metadata(_geo(covering=COVERING))
    options = {
        "compression": {OUTLINE: "zstd"},
        "use_dictionary": ["cell_type", "positivity", "region", "regions.list.element", "region_classes.list.element"],
        "write_statistics": ["id", "x_px", "y_px", *(f"{BBOX}.{corner}" for corner in CORNERS)],
        "use_compliant_nested_type": True,
    }
    with files.atomic(path) as draft, draft.open("wb") as file, pq.ParquetWriter(file, schema, **options) as writer:
        for group in _row_groups(tiles):
            writer.write_batch(derived_rows(group, regions, assay, grading))


class NucleusTable:
    """A table on disk, of either format. A column of the registry that it lacks reads as null."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with path.open("rb") as file:
                self._metadata = pq.read_metadata(file)
        except (OSError, pa.ArrowInvalid) as error:
            raise self._damaged(error) from error
        self._stored = self._metadata.schema.to_arrow_schema().names
        self.names = [name for name in self._stored if name != BBOX]
        self._extents: NDArray[np.float64] | None = None

    def __len__(self) -> int:
        return int(self._metadata.num_rows)

    def _damaged(self, error: Exception) -> SlideError:
        return SlideError(f"{self.path}: cannot be read ({error}). Run the slide again.")

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        table = self._read(range(self._metadata.num_row_groups), columns)
        return table.replace_schema_metadata(_geo())

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        """Every row, in the order of the ids, a row group at a time."""
        for group in range(self._metadata.num_row_groups):
            yield from self._read([group], columns).combine_chunks().to_batches()

    def within(self, box: Box, columns: Sequence[str] | None = None) -> pa.Table:
        """The rows whose bounding boxes share a pixel with a level-0 box, in the order of the ids."""
        wanted, groups = list(self.names if columns is None else columns), _touch(self._group_extents(), box)
        if BBOX in self._stored:
            rows = self._read(np.flatnonzero(groups).tolist(), list(dict.fromkeys([*wanted, BBOX])))
            boxes = np.stack([corner.to_numpy() for corner in rows[BBOX].flatten()], 1)
        else:
            rows = self._read(np.flatnonzero(groups).tolist(), list(dict.fromkeys([*wanted, "x_px", "y_px", OUTLINE])))
            centres = np.stack([column(rows, name) for name in ("x_px", "y_px") * 2], 1)
            rows = rows.filter(_touch(centres, box.grow(MAX_RADIUS_PX)))
            starts, vertices = rings_of(rows[OUTLINE])
            boxes = np.hstack([extreme.reduceat(vertices, starts[:-1]) for extreme in (np.minimum, np.maximum)])
        return rows.select(wanted).filter(_touch(boxes, box)).combine_chunks()

    def _group_extents(self) -> NDArray[np.float64]:
        """(row groups, 4): a box around the nuclei of each."""
        if self._extents is None:
            has_boxes, metadata = BBOX in self._stored, self._metadata
            paths = [metadata.schema.column(index).path for index in range(metadata.num_columns)]
            edges = [f"{BBOX}.{corner}" for corner in CORNERS] if has_boxes else ["x_px", "y_px"] * 2
            extents = np.full((metadata.num_row_groups, 4), np.nan)
            for index, group in enumerate(map(metadata.row_group, range(metadata.num_row_groups))):
                if group.num_rows:
                    left, top, right, bottom = (group.column(paths.index(edge)).statistics for edge in edges)
                    extents[index] = left.min, top.min, right.max, bottom.max
            self._extents = extents if has_boxes else extents + np.array([-1, -1, 1, 1]) * MAX_RADIUS_PX
        return self._extents

    def _read(self, groups: Sequence[int], columns: Sequence[str] | None) -> pa.Table:
        wanted = list(self.names if columns is None else columns)
        if unknown := [name for name in wanted if name not in self._stored and name not in registry.COLUMNS]:
            raise UsageError(f"{self.path}: has no column {unknown[0]}. Its columns are {', '.join(self.names)}.")
        try:
            with self.path.open("rb") as file:
                stored = [name for name in wanted if name in self._stored]
                reader = pq.ParquetFile(file, metadata=self._metadata, pre_buffer=False)
                table = reader.read_row_groups(groups, stored, use_threads=False)
        except (OSError, pa.ArrowInvalid) as error:
            raise self._damaged(error) from error
        for name in wanted:
            if name not in self._stored:
                table = table.append_column(name, pa.nulls(len(table), registry.COLUMNS[name].type))
        return table.select(wanted)


def _touch(boxes: NDArray[np.number], box: Box) -> NDArray[np.bool_]:
    left, top, right, bottom = boxes.T
    return np.asarray((left < box.right) & (top < box.bottom) & (right > box.left) & (bottom > box.top))


def open_table(path: Path) -> NucleusTable:
    """The table, whose index is kept for as long as the file stays the same."""
    facts = path.stat()
    return _open_table(path.absolute(), facts.st_ino, facts.st_mtime_ns, facts.st_size)


@lru_cache(maxsize=8)
def _open_table(path: Path, *_stamp: int) -> NucleusTable:
    return NucleusTable(path)
