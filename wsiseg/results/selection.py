"""Redrawn regions, served from nuclei that are already segmented. The outputs are those that a new run would give.

Before any nucleus is left out, the table and the mask are copied to `SEGMENTED`, so that regions can grow again.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from wsiseg.measurements.grading import Grading
from wsiseg.nuclei.assay import Assay
from wsiseg.results import mask
from wsiseg.results.summary import MASK, SEGMENTED, TABLE
from wsiseg.results.table import BBOX, open_table, write_table
from wsiseg.segmentation.membership import held
from wsiseg.segmentation.table import column
from wsiseg.slides.annotations import Annotation


def select_nuclei(folder: Path, staged: Path, regions: list[Annotation], assay: Assay, grading: Grading) -> None:
    """Write into `staged` the table of those nuclei of `folder` that the regions hold and, if it changes, the mask."""
    was_selected = (folder / SEGMENTED).exists()
    source = folder / SEGMENTED if was_selected else folder
    table, polygons = open_table(source / TABLE), [region.polygon for region in regions]
    new_ids = np.zeros(len(table) + 1, np.int32)

    def selected() -> Iterator[pa.RecordBatch]:
        count = 0
        for rows in table.batches([*table.names, BBOX]):
            if regions:
                rows = rows.filter(held(polygons, column(rows, "x_px"), column(rows, "y_px")))
            ids = np.arange(count + 1, count + 1 + len(rows), dtype=np.int32)
            new_ids[rows["id"].to_numpy()], count = ids, count + len(rows)
            yield rows.set_column(0, "id", pa.array(ids))

    write_table(staged / TABLE, selected(), regions, assay, grading)
    if not was_selected:
        if new_ids[1:].all():
            return
        draft = staged.with_name(SEGMENTED)
        shutil.rmtree(draft, ignore_errors=True)
        shutil.copytree(folder / MASK, draft / MASK)
        shutil.copyfile(folder / TABLE, draft / TABLE)
        draft.rename(folder / SEGMENTED)
    mask.write_renumbered(source / MASK, staged / MASK, new_ids)
