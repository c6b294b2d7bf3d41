"""AnnData, for scanpy and squidpy: measurements in `X`, the rest in `obs`, and centroids in µm."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wsiseg import extras, files
from wsiseg.measurements.registry import COLUMNS, FLOAT, Column
from wsiseg.results import colours
from wsiseg.results.exports.rows import export_rows, mpp_of, without_lists
from wsiseg.results.result import Result

# These say how sure the model is, and are nothing to cluster nuclei by.
CERTAINTIES = ("confidence", "cell_type_probability")


def write(result: Result, path: Path, cell_radius_um: float | None) -> None:
    data = annotated(result, export_rows(result, cell_radius_um), cell_radius_um)
    with files.atomic(path) as draft:
        data.write_h5ad(draft)


def annotated(result: Result, batches: Iterable[pa.RecordBatch], cell_radius_um: float | None) -> Any:
    """The rows as an AnnData. Their names are unique in a results folder, so slides can be concatenated."""
    anndata = extras.optional("anndata", "Exporting AnnData")
    import pandas as pd

    summary = result.summary
    table = pa.Table.from_batches([_compact(batch) for batch in batches])
    measured = [each for each in COLUMNS.values() if each.name in table.schema.names and _is_feature(each)]
    table = table.drop_columns([each.name for each in measured if not each.applies_to(summary.assay or "he")])
    measured = [each for each in measured if each.name in table.schema.names]
    matrix = np.empty((len(table), len(measured)), np.float32)
    for index, each in enumerate(measured):
        matrix[:, index], table = table[each.name].to_numpy(), table.drop_columns([each.name])

    obs = table.to_pandas(types_mapper={pa.int8(): pd.Int8Dtype()}.get)
    names = pc.binary_join_element_wise(result.folder.absolute().name, table["id"].cast(pa.string()), ":")
    obs.index = pd.Index(names.to_numpy(), dtype=object)
    for name in obs.select_dtypes("category"):
        known = summary.types if name == "cell_type" else sorted(obs[name].cat.categories)
        obs[name] = obs[name].cat.set_categories(pd.Index(known, dtype=object))
    titles = {"title": [each.title for each in measured], "unit": [each.unit for each in measured]}
    var = pd.DataFrame(titles, pd.Index([each.name for each in measured], dtype=object), dtype=object)

    made = {"slide": summary.slide, "assay": summary.assay, "model": summary.model}
    made |= {"model_version": summary.model_version, "status": summary.status}
    facts = made | {"mpp": np.array(mpp_of(result)), "cell_radius_um": cell_radius_um}
    uns: dict[str, Any] = {"wsiseg": {name: value for name, value in facts.items() if value is not None}}
    if summary.types:
        uns["cell_type_colors"] = [colours.css(colour) for colour in colours.type_colours(summary.types)]
    return anndata.AnnData(matrix, obs=obs, var=var, obsm={"spatial": obs[["x_um", "y_um"]].to_numpy()}, uns=uns)


def _is_feature(column: Column) -> bool:
    return column.type == FLOAT and column.name not in CERTAINTIES


def _compact(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Without outlines, and with each distinct text stored once."""
    batch = without_lists(batch)
    kept = {field.name: batch[field.name] for field in batch.schema if not pa.types.is_binary(field.type)}
    return pa.record_batch(
        {name: each.dictionary_encode() if pa.types.is_string(each.type) else each for name, each in kept.items()}
    )
