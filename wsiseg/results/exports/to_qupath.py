"""GeoJSON for QuPath: detections or, with a radius, cells."""

from pathlib import Path

from wsiseg.results import geojson
from wsiseg.results.exports.rows import export_rows, mpp_of
from wsiseg.results.result import Result


def write(result: Result, path: Path, cell_radius_um: float | None) -> None:
    summary, rows = result.summary, export_rows(result, cell_radius_um, geojson.NEEDED)
    offset = summary.geojson_offset_px or (0, 0)
    hot_spot = geojson.hot_spot_features(summary.hot_spot, mpp_of(result), offset) if summary.hot_spot else []
    geojson.write_geojson(path, rows, offset, summary.types, hot_spot)
