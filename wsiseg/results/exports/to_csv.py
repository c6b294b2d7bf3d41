"""The table as CSV, with outlines as WKT in level-0 pixels."""

from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import shapely

from wsiseg import files
from wsiseg.results.exports.rows import export_rows, polygons_of, without_lists
from wsiseg.results.result import Result
from wsiseg.results.spreadsheet import as_text


def write(result: Result, path: Path, cell_radius_um: float | None) -> None:
    with files.atomic(path) as draft, draft.open("wb") as file:
        for number, batch in enumerate(map(without_lists, export_rows(result, cell_radius_um))):
            if not number:
                file.write(f"{','.join(batch.schema.names)}\n".encode())
            cells = pa.record_batch([_cells(values) for values in batch.columns], batch.schema.names)
            pyarrow.csv.write_csv(cells, file, pyarrow.csv.WriteOptions(include_header=False))


def _cells(values: pa.Array) -> pa.Array:
    if pa.types.is_binary(values.type):
        return pa.array(shapely.to_wkt(polygons_of(values)), pa.string())
    if pa.types.is_string(values.type):
        encoded = values.dictionary_encode()
        return pa.array(map(as_text, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)
    return values
