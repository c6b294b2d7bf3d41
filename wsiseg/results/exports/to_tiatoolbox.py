"""A TIAToolbox annotation store, keyed by id, in level-0 pixels."""

import sqlite3
from contextlib import closing
from pathlib import Path

import shapely

from wsiseg import extras, files
from wsiseg.errors import WsisegError
from wsiseg.results.exports.rows import export_rows, polygons_of
from wsiseg.results.geojson import CELL_OUTLINE, NUCLEUS
from wsiseg.results.result import Result
from wsiseg.results.table import OUTLINE


def write(result: Result, path: Path, cell_radius_um: float | None) -> None:
    """An annotation has one geometry. Where that is the cell, the nucleus is the property `outline`, as WKT."""
    storage = extras.tiatoolbox("annotation.storage", "Exporting an annotation store")
    if not hasattr(sqlite3.Connection, "enable_load_extension"):
        raise WsisegError(
            f"{path}: TIAToolbox needs SQLite extensions, which this Python was built without. "
            "Install wsiseg under another Python, such as your distribution's or conda's."
        )
    drawn = CELL_OUTLINE if cell_radius_um else OUTLINE
    with files.atomic(path) as draft, closing(storage.SQLiteStore(draft)) as store:
        for batch in filter(len, export_rows(result, cell_radius_um)):
            rows = batch.drop_columns([drawn]).to_pylist()
            for row in rows:
                row["type"] = row.get("cell_type") or NUCLEUS[0]
                if cell_radius_um:
                    row[OUTLINE] = shapely.from_wkb(row[OUTLINE]).wkt
            annotations = list(map(storage.Annotation, polygons_of(batch[drawn]), rows, strict=True))
            store.append_many(annotations, [str(row["id"]) for row in rows])
