"""Outlines as QuPath detections: a zip of GeoJSON members, each small enough for QuPath's heap."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from stat import S_IFREG

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from isal import isal_zlib
from stream_zip import ZIP_64, stream_zip

from wsiseg import files
from wsiseg.results.table import in_groups
from wsiseg.segmentation.table import column, rings_of

PER_MEMBER = 25_000
# QuPath's own names, for the columns that have QuPath's meaning.
MEASUREMENTS = {
    "area_um2": "Area µm^2",
    "perimeter_um": "Length µm",
    "circularity": "Circularity",
    "solidity": "Solidity",
    "haematoxylin_mean": "Hematoxylin: Mean",
    "eosin_mean": "Eosin: Mean",
    "confidence": "Confidence",
}


def write_geojson(path: Path, batches: Iterable[pa.RecordBatch], offset: tuple[int, int]) -> None:
    """Stream numbered nuclei into a zip. `offset` is the corner of the scan bounds, where QuPath's origin lies."""
    members = (
        (f"nuclei-{number:04}.geojson", datetime(1980, 1, 1), S_IFREG | 0o644, ZIP_64, _collection(group, offset))
        for number, group in enumerate(in_groups(batches, PER_MEMBER), 1)
    )
    with files.atomic(path) as draft, draft.open("wb") as file:
        file.writelines(stream_zip(members, 1 << 20, lambda: isal_zlib.compressobj(1, wbits=-15)))  # type: ignore[arg-type,return-value]


def _collection(nuclei: pa.RecordBatch, offset: tuple[int, int]) -> Iterator[bytes]:
    """Built by Arrow's string kernels, since a Python object for each vertex would cost more than the network."""

    def text(values: object) -> pa.Array:
        return pa.array(values).cast(pa.string())

    starts, vertices = rings_of(nuclei)
    points = pc.binary_join_element_wise(text(vertices[:, 0] - offset[0]), text(vertices[:, 1] - offset[1]), ",")
    pieces = [
        '{"type":"Feature","geometry":{"type":"Polygon","coordinates":[[[',
        pc.binary_join(pa.ListArray.from_arrays(starts, points), "],["),
        ']]]},"properties":{"objectType":"detection","name":"',
        nuclei["id"].cast(pa.string()),
        '","classification":{"name":"Nucleus","color":[0,200,0]},"measurements":',
    ]
    for index, (name, title) in enumerate(MEASUREMENTS.items()):
        pieces += [f'{"," if index else "{"}"{title}":', text(np.round(column(nuclei, name), 3))]
    features = pc.binary_join_element_wise(*pieces, "}}}", "")
    yield b'{"type":"FeatureCollection","features":[\n'
    yield pc.binary_join(pa.ListArray.from_arrays([0, len(features)], features), ",\n")[0].as_buffer().to_pybytes()
    yield b"\n]}\n"
