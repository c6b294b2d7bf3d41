"""`comparison.parquet`: where a scored slide's hits, misses and false nuclei are."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wsiseg import files
from wsiseg.geometry import Box
from wsiseg.results.summary import COMPARISON

HIT, MISS, FALSE = "hit", "miss", "false"
# A miss has the true nucleus's centre and, unless that is a point, its outline as WKB. The others have a found
# nucleus's id and centre. Positions are in level-0 pixels.
SCHEMA = pa.schema(
    {
        "kind": pa.string(),
        "id": pa.int32(),
        "x_px": pa.float64(),
        "y_px": pa.float64(),
        "true_class": pa.string(),
        "outline": pa.binary(),
    }
)


def write_verdicts(folder: Path, batches: Iterable[pa.RecordBatch]) -> None:
    with files.atomic(folder / COMPARISON) as draft, draft.open("wb") as file, pq.ParquetWriter(file, SCHEMA) as writer:
        for batch in batches:
            writer.write_batch(batch)


def read_verdicts(folder: Path, box: Box | None = None) -> pa.Table:
    """The rows whose centres lie in a level-0 box; none for a slide that was not scored."""
    if not (folder / COMPARISON).exists():
        return SCHEMA.empty_table()
    x, y = pc.field("x_px"), pc.field("y_px")
    within = (x >= box.left) & (x < box.right) & (y >= box.top) & (y < box.bottom) if box else None
    with (folder / COMPARISON).open("rb") as file:
        return pq.read_table(file, filters=within)
