"""Outlines as QuPath objects: a zip of GeoJSON members, each small enough for QuPath's heap."""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from stat import S_IFREG
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from isal import isal_zlib
from stream_zip import ZIP_64, stream_zip

from wsiseg import files
from wsiseg.geometry import Pair
from wsiseg.measurements.hot_spot import CELLS
from wsiseg.measurements.registry import COLUMNS
from wsiseg.results import colours
from wsiseg.results.summary import HotSpot
from wsiseg.results.table import OUTLINE, rings_of
from wsiseg.results.tally import GRADES, type_numbers
from wsiseg.segmentation.table import column

PER_MEMBER = 25_000
CELL_OUTLINE = "cell_outline"
MEASURED = [each for each in COLUMNS.values() if each.qupath]
# The columns of the table that are written.
NEEDED = ["id", "cell_type", "positivity", *(each.name for each in MEASURED), OUTLINE]
NUCLEUS = "Nucleus", (0, 200, 0)
HOT_SPOT = "Hot spot"


def write_geojson(
    path: Path,
    batches: Iterable[pa.RecordBatch],
    offset: tuple[int, int],
    types: Sequence[str] = (),
    annotations: Sequence[dict[str, Any]] = (),
) -> None:
    """Stream rows of the table into a zip, as detections or, if they have a WKB column `cell_outline`, as cells.

    `offset` is the corner of the scan bounds, where QuPath's origin lies. `annotations` are whole features.
    """

    def members() -> Iterator[tuple[str, Iterable[bytes]]]:
        for number, rows in enumerate(_in_members(batches), 1):
            yield f"nuclei-{number:04}.geojson", _collection(rows, offset, types)
        if annotations:
            yield "annotations.geojson", [json.dumps({"type": "FeatureCollection", "features": annotations}).encode()]

    # zipfile deflates only with zlib, which takes four times as long as ISA-L.
    dated = ((name, datetime(1980, 1, 1), S_IFREG | 0o644, ZIP_64, content) for name, content in members())
    with files.atomic(path) as draft, draft.open("wb") as file:
        file.writelines(stream_zip(dated, 1 << 20, lambda: isal_zlib.compressobj(1, wbits=-15)))  # type: ignore[arg-type,return-value]


def hot_spot_features(spot: HotSpot | None, mpp: Pair, offset: tuple[int, int]) -> list[dict[str, Any]]:
    """The circle around the hot spot's cells as an annotation, if there is one."""
    if spot is None:
        return []
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    points = np.c_[np.cos(angles), np.sin(angles)] * spot.radius_um / mpp + (spot.x_px, spot.y_px) - offset
    properties = {
        "objectType": "annotation",
        "name": HOT_SPOT,
        "classification": {"name": HOT_SPOT, "color": colours.HOT_SPOT},
        "measurements": {"Positive %": spot.percent, "Num Cells": CELLS},
    }
    circle = shapely.Polygon(points.round(2))
    return [{"type": "Feature", "geometry": circle.__geo_interface__, "properties": properties}]


def _in_members(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    """The same rows, `PER_MEMBER` at a time. There is always a last member, even if there are no rows."""
    member: list[pa.RecordBatch] = []
    room = PER_MEMBER
    for batch in batches:
        while len(batch):
            if not room:
                yield member
                member, room = [], PER_MEMBER
            member.append(batch.slice(0, room))
            batch, room = batch.slice(len(member[-1])), room - len(member[-1])
    yield member


def _classifications(types: Sequence[str]) -> pa.Array:
    """QuPath's class as JSON for each type and, last, for none; within each, for each grade and, last, for none."""
    texts = []
    for name, colour in [*zip(types, colours.type_colours(types), strict=True), ("", NUCLEUS[1])]:
        # QuPath refuses a name with a colon or a line break. A colon parts a class from the one derived from it.
        parts = [" ".join(part.split()) for part in name.split(":") if part.strip()]
        graded = [([*parts, grade], shade) for grade, shade in colours.POSITIVITY.items()]
        for names, shade in [*graded, (parts or [NUCLEUS[0]], colour)]:
            named = {"name": names[0]} if len(names) == 1 else {"names": names}
            texts.append(json.dumps(named | {"color": shade}, separators=(",", ":")))
    return pa.array(texts)


def _collection(batches: list[pa.RecordBatch], offset: tuple[int, int], types: Sequence[str]) -> Iterator[bytes]:
    yield b'{"type":"FeatureCollection","features":[\n'
    for index, rows in enumerate(batches):
        features = _features(rows, offset, types)
        yield b",\n" * bool(index)
        yield pc.binary_join(pa.ListArray.from_arrays([0, len(features)], features), ",\n")[0].as_buffer().to_pybytes()
    yield b"\n]}\n"


def _features(rows: pa.RecordBatch, offset: tuple[int, int], types: Sequence[str]) -> pa.Array:
    """Built by Arrow's string kernels, since a Python object for each vertex would cost more than the network."""

    def text(values: object) -> pa.Array:
        return pa.array(values, from_pandas=True).cast(pa.string())

    starts, vertices = rings_of(rows[OUTLINE])
    points = pc.binary_join_element_wise(text(vertices[:, 0] - offset[0]), text(vertices[:, 1] - offset[1]), ",")
    grades = np.nan_to_num(column(rows, "positivity"), nan=GRADES).astype(np.int32)
    pieces, kind = ['{"type":"Feature","geometry":'], "detection"
    if CELL_OUTLINE in rows.schema.names:
        cells = shapely.from_wkb(rows[CELL_OUTLINE].to_numpy(zero_copy_only=False))
        shifted = shapely.transform(cells, lambda xy: (xy - offset).round(2))
        pieces, kind = [*pieces, pa.array(shapely.to_geojson(shifted)), ',"nucleusGeometry":'], "cell"
    pieces += [
        '{"type":"Polygon","coordinates":[[[',
        pc.binary_join(pa.ListArray.from_arrays(starts, points), "],["),
        f']]]}},"properties":{{"objectType":"{kind}","name":"',
        rows["id"].cast(pa.string()),
        '","classification":',
        _classifications(types).take(type_numbers(rows, types) * (GRADES + 1) + grades),
        ',"measurements":',
    ]
    for index, each in enumerate(MEASURED):
        if rows[each.name].null_count < len(rows):
            title, values = f'{"," if index else "{"}"{each.qupath}":', text(np.round(column(rows, each.name), 3))
            pieces += [pc.binary_join_element_wise(title, values, "")] if values.null_count else [title, values]
    return pc.binary_join_element_wise(*pieces, "}}}", "", null_handling="skip")
