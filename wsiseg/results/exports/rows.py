"""The rows that every export starts from: the table's, with their slide, case, position in µm and cell."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from numpy.typing import NDArray

from wsiseg.errors import SlideError
from wsiseg.geometry import Box, Pair
from wsiseg.measurements.registry import COLUMNS
from wsiseg.results.cases import said
from wsiseg.results.geojson import CELL_OUTLINE
from wsiseg.results.result import Result
from wsiseg.results.summary import TABLE, Summary
from wsiseg.results.table import OUTLINE, rings_of
from wsiseg.segmentation.table import column

CELL_AREA = "cell_area_um2"
# Between the names in `regions` and `region_classes`, where a format has no lists.
SEPARATOR = "; "


def mpp_of(result: Result) -> Pair:
    assert result.summary.settings is not None
    return result.summary.settings.mpp


def polygons_of(wkb: pa.Array) -> NDArray[np.object_]:
    return np.asarray(shapely.from_wkb(wkb.to_numpy(zero_copy_only=False)))


def export_rows(
    result: Result, cell_radius_um: float | None, columns: list[str] | None = None
) -> Iterator[pa.RecordBatch]:
    """The table in order, with the outlines last. There is always a batch, even if there are no nuclei."""
    count, nothing = 0, result.nuclei((0, 0, 0, 0), columns).slice(0, 0)
    for batch in result.batches(columns):
        count += len(batch)
        yield _completed(result, batch, cell_radius_um)
    if count != result.summary.nuclei:
        raise SlideError(
            f"{result.folder / TABLE}: holds {count:,} nuclei, but its summary says {result.summary.nuclei:,}. "
            "Run the slide again with --overwrite."
        )
    if not count:
        yield _completed(result, pa.RecordBatch.from_pylist([], nothing.schema), cell_radius_um)


def _completed(result: Result, batch: pa.RecordBatch, cell_radius_um: float | None) -> pa.RecordBatch:
    summary, mpp = result.summary, mpp_of(result)
    columns = {name: batch[name] for name in batch.schema.names if name != OUTLINE}
    columns |= {"slide": pa.repeat(summary.slide, len(batch)), "case": _cases(summary, batch)}
    if "x_px" in columns:
        columns |= {"x_um": column(batch, "x_px") * mpp[0], "y_um": column(batch, "y_px") * mpp[1]}
    if not cell_radius_um:
        return pa.record_batch(columns | {OUTLINE: batch[OUTLINE]})
    cells = _cells(result, batch, cell_radius_um) if len(batch) else np.empty(0, object)
    columns[CELL_AREA] = (shapely.area(cells) * mpp[0] * mpp[1]).astype(np.float32)
    outlines = {OUTLINE: batch[OUTLINE], CELL_OUTLINE: pa.array(shapely.to_wkb(cells), pa.binary())}
    return pa.record_batch(columns | outlines)


def _cases(summary: Summary, batch: pa.RecordBatch) -> pa.Array:
    """That of the first TMA core with a case that holds the nucleus; else the manifest's; else null."""
    slides_case = pa.scalar(said(summary, "case") or None, pa.string())
    cores = {region.name: region.case for region in summary.regions if region.case}
    if not cores or "regions" not in batch.schema.names:
        return pa.repeat(slides_case, len(batch))
    places = pc.index_in(batch["regions"].flatten(), pa.array(list(cores)))
    holders = pc.list_parent_indices(batch["regions"]).filter(places.is_valid()).to_numpy()
    nuclei, firsts = np.unique(holders, return_index=True)
    core_of = np.full(len(batch), -1)
    core_of[nuclei] = places.drop_null().to_numpy()[firsts]
    return pa.array(list(cores.values())).take(pa.array(core_of, mask=core_of < 0)).fill_null(slides_case)


def _cells(result: Result, batch: pa.RecordBatch, radius_um: float) -> NDArray[np.object_]:
    """The batch's cells. Its neighbours are read with it, wherever in the table they are."""
    from wsiseg.nuclei.cells import grow

    summary, mpp = result.summary, mpp_of(result)
    vertices = rings_of(batch[OUTLINE])[1]
    around = Box(*vertices.min(0).tolist(), *vertices.max(0).tolist()).grow(int(2 * radius_um / min(mpp)) + 1)
    near = result.nuclei(around, ["id", OUTLINE])
    wanted = np.searchsorted(near["id"].to_numpy(), column(batch, "id"))
    canvas = Box(0, 0, summary.width_px or 0, summary.height_px or 0)
    return grow(*rings_of(near[OUTLINE]), wanted, radius_um, mpp, canvas)


def without_lists(batch: pa.RecordBatch) -> pa.RecordBatch:
    lists = [name for name in batch.schema.names if name in COLUMNS and pa.types.is_list(COLUMNS[name].type)]
    joined = {name: pc.binary_join(batch[name], SEPARATOR) for name in lists}
    return pa.record_batch({name: joined.get(name, batch[name]) for name in batch.schema.names})
