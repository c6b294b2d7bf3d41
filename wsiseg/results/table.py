"""The table of nuclei: GeoParquet, with each outline as WKB in level-0 pixels."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wsiseg import files
from wsiseg.segmentation.ownership import region_members
from wsiseg.segmentation.table import EDGES, no_nuclei, numbered, rings_of
from wsiseg.slides.annotations import Annotation

ROW_GROUP = 65_536
INTERNAL = (*EDGES, "claim", "ring", "runs")
WKB_HEADER = np.dtype([("little_endian", "u1"), ("type", "<u4"), ("rings", "<u4"), ("points", "<u4")])
GEO = {
    "version": "1.0.0",
    "primary_column": "outline",
    "columns": {"outline": {"encoding": "WKB", "geometry_types": ["Polygon"], "crs": None}},
}


def public_table(nuclei: pa.RecordBatch, regions: list[Annotation]) -> pa.Table:
    """Numbered nuclei with the columns that users see. Of several regions, a nucleus is given the first."""
    table = pa.Table.from_batches([nuclei]).drop_columns(list(INTERNAL))
    if regions:
        names = pa.array([region.name for region in regions])
        table = table.append_column("region", names.take(region_members(regions, nuclei).argmax(0)))
    return table.append_column("outline", _wkb(nuclei)).replace_schema_metadata({"geo": json.dumps(GEO)})


def _wkb(nuclei: pa.RecordBatch) -> pa.Array:
    starts, vertices = rings_of(nuclei)
    headers = np.empty(len(nuclei), WKB_HEADER)
    headers[:] = 1, 3, 1, 0
    headers["points"] = np.diff(starts)
    pieces = (np.arange(len(starts)) * WKB_HEADER.itemsize, headers), (starts * 16, vertices.astype("<f8"))
    buffers = ([None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(data.tobytes())] for offsets, data in pieces)
    return pc.binary_join_element_wise(*(pa.Array.from_buffers(pa.binary(), len(nuclei), b) for b in buffers), b"")


def in_groups(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    """The same rows, `size` at a time. There is always a last group, even if there are no rows."""
    waiting = [numbered(no_nuclei(), 1)]
    for batch in batches:
        waiting.append(batch)
        while sum(map(len, waiting)) > size:
            joined = pa.concat_batches(waiting)
            yield joined.slice(0, size)
            waiting = [joined.slice(size)]
    yield pa.concat_batches(waiting)


def write_table(path: Path, batches: Iterable[pa.RecordBatch], regions: list[Annotation]) -> None:
    """Stream numbered nuclei into a Parquet file."""
    schema = public_table(numbered(no_nuclei(), 1), regions).schema
    options = {
        "compression": {"outline": "zstd"},
        "use_dictionary": ["region"],
        "write_statistics": ["id", "x_px", "y_px"],
    }
    with files.atomic(path) as draft, draft.open("wb") as file, pq.ParquetWriter(file, schema, **options) as writer:
        for group in in_groups(batches, ROW_GROUP):
            writer.write_table(public_table(group, regions))
