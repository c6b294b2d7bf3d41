"""A SpatialData store: the shapes `nuclei` and `cells` in µm, and a `table` that annotates the larger of them."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely

from wsiseg import extras, files
from wsiseg.errors import SlideError
from wsiseg.geometry import Pair
from wsiseg.results.exports.rows import export_rows, mpp_of, polygons_of
from wsiseg.results.exports.to_anndata import annotated
from wsiseg.results.geojson import CELL_OUTLINE
from wsiseg.results.result import Result
from wsiseg.results.table import OUTLINE

SHAPES = {"nuclei": OUTLINE, "cells": CELL_OUTLINE}
TABLE = "table"
# The column that names the annotated shapes. SpatialData's usual name, `region`, is one of ours.
REGION_KEY = "element"


def write(result: Result, path: Path, cell_radius_um: float | None) -> None:
    """SpatialData writes shapes from memory, at 1 kB each. So it writes stand-ins, whose files are then replaced."""
    spatialdata = extras.optional("spatialdata", "Exporting SpatialData")
    _check_replaceable(path)
    names = list(SHAPES) if cell_radius_um else ["nuclei"]
    with tempfile.TemporaryDirectory(files.DRAFT_SUFFIX, ".", path.parent) as folder:
        work, store = Path(folder), Path(folder, "store.zarr")
        batches = _keeping_shapes(export_rows(result, cell_radius_um), names, mpp_of(result), work)
        table, models = annotated(result, batches, cell_radius_um), spatialdata.models
        shapes = {name: models.ShapesModel.parse(_stand_in()) for name in names if table.n_obs}
        if shapes:
            table.obs[REGION_KEY] = names[-1]
            table.obs[REGION_KEY] = table.obs[REGION_KEY].astype("category")
            table = models.TableModel.parse(table, region=names[-1], region_key=REGION_KEY, instance_key="id")
        spatialdata.SpatialData(shapes=shapes, tables={TABLE: table}).write(store)
        for name in shapes:
            (work / name).replace(store / "shapes" / name / "shapes.parquet")
        shutil.rmtree(path, ignore_errors=True)
        store.replace(path)


def _check_replaceable(path: Path) -> None:
    """Users add their images and analyses to a store."""
    ours = {"shapes", "tables", f"tables/{TABLE}", *(f"shapes/{name}" for name in SHAPES)}
    found = (each for pattern in ("*", "*/*") for each in path.glob(pattern) if each.name != "zarr.json")
    names = (each.relative_to(path).as_posix() for each in found if not each.name.startswith("."))
    if other := next((name for name in names if name not in ours), None):
        raise SlideError(f"{path}: holds {other}, which an export would delete. Move it, or export to another folder.")


def _stand_in() -> Any:
    import geopandas
    import pandas as pd

    return geopandas.GeoDataFrame(geometry=[shapely.box(0, 0, 1, 1)], index=pd.Index([1], np.int32))


def _keeping_shapes(
    batches: Iterable[pa.RecordBatch], names: list[str], mpp: Pair, folder: Path
) -> Iterator[pa.RecordBatch]:
    """The same batches, whose outlines go into a GeoParquet file for each name on the way, indexed by id."""
    indexed = pa.Schema.from_pandas(_stand_in().to_wkb(), preserve_index=True)
    described = {"encoding": "WKB", "geometry_types": ["Polygon"], "crs": None}
    geo = {"version": "1.0.0", "primary_column": "geometry", "columns": {"geometry": described}}
    schema = indexed.with_metadata(indexed.metadata | {b"geo": json.dumps(geo)})
    with ExitStack() as stack:
        opened = (stack.enter_context((folder / name).open("wb")) for name in names)
        writers = [stack.enter_context(pq.ParquetWriter(file, schema, compression="zstd")) for file in opened]
        for batch in batches:
            for name, writer in zip(names, writers, strict=True):
                in_um = shapely.transform(polygons_of(batch[SHAPES[name]]), lambda xy: xy * mpp)
                writer.write_batch(pa.record_batch([shapely.to_wkb(in_um), batch["id"]], schema))
            yield batch
