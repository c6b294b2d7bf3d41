"""Time and memory of each export, for a table of a quarter of the nuclei and then of all of them.

The table repeats the nuclei of a small real run, side by side. Formats whose extra is not installed are left out.
"""

import argparse
import importlib.util
import math
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely

from benchmarks.measure import WSISEG, fresh, measure
from benchmarks.slides import build
from wsiseg.results.exports import SUFFIXES
from wsiseg.results.ledger import read_ledger
from wsiseg.results.summary import SUMMARY, TABLE
from wsiseg.results.table import BBOX, CORNERS, OUTLINE, open_table, write_table

EXTRAS = ("tiatoolbox", "anndata", "spatialdata")


def repeated(table: pa.Table, side_px: int, across: int, count: int) -> Iterator[pa.RecordBatch]:
    outlines = shapely.from_wkb(table[OUTLINE].to_numpy())
    for copy, first in enumerate(range(0, count, len(table))):
        offset = np.array([copy % across, copy // across]) * side_px
        moved = shapely.transform(outlines, offset.__add__)
        columns = {
            "id": np.arange(first + 1, first + 1 + len(table), dtype=np.int32),
            "x_px": table["x_px"].to_numpy() + offset[0],
            "y_px": table["y_px"].to_numpy() + offset[1],
            BBOX: pa.StructArray.from_arrays(list(shapely.bounds(moved).T.astype(np.float32)), CORNERS),
            OUTLINE: shapely.to_wkb(moved),
        }
        same = {name: table[name].combine_chunks() for name in table.schema.names}
        yield pa.record_batch(same | columns).slice(0, count - first)


def enlarged(small: Path, count: int) -> Path:
    """A results folder whose one slide has `count` nuclei."""
    results = shutil.copytree(small, fresh("enlarged"))
    [row] = read_ledger(results)
    summary, table = row.summary, open_table(row.folder / TABLE).read()
    across = math.ceil(math.sqrt(count / len(table)))
    tiles = repeated(table, summary.width_px, across, count)
    write_table(row.folder / TABLE, tiles, [], summary.assay, summary.dab)
    side = across * summary.width_px
    summary.model_copy(update={"nuclei": count, "width_px": side, "height_px": side}).save(row.folder / SUMMARY)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=list(SUFFIXES))
    parser.add_argument("--nuclei", type=int, default=2_800_000)
    options = parser.parse_args()
    formats = [to for to in options.formats if to not in EXTRAS or importlib.util.find_spec(to)]
    small = fresh("small")
    measure(*WSISEG, "run", build(0.5)[0], "-o", small)
    print("| Nuclei | Format | Seconds | Peak GB | With cells: seconds | Peak GB |\n|---|---|---|---|---|---|")
    for count in (options.nuclei // 4, options.nuclei):
        results = enlarged(small, count)
        for to in formats:
            command = (*WSISEG, "export", results, "--to", to, "--cell-radius")
            costs = [measure(*command, radius, "-o", fresh("export")) for radius in (0, 5)]
            cells = " | ".join(f"{cost.seconds:.0f} | {cost.peak_gb:.2f}" for cost in costs)
            print(f"| {count:,} | `{to}` | {cells} |", flush=True)


if __name__ == "__main__":
    main()
