"""A slide's nuclei in other tools' formats. Each module's `write` takes (result, path, cell radius in µm or None)."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from wsiseg.errors import UsageError

if TYPE_CHECKING:
    from wsiseg.results.result import Result

Format = Literal["csv", "tiatoolbox", "anndata", "spatialdata", "qupath"]
SUFFIXES: dict[Format, str] = {
    "csv": ".csv",
    "tiatoolbox": ".db",
    "anndata": ".h5ad",
    "spatialdata": ".zarr",
    "qupath": ".geojson.zip",
}
MAX_CELL_RADIUS_UM = 50


def check_cell_radius(radius_um: float | None) -> None:
    if radius_um is not None and not 0 <= radius_um <= MAX_CELL_RADIUS_UM:
        raise UsageError(
            f"The cell radius is {radius_um:g}. Give it in µm, from 0 to {MAX_CELL_RADIUS_UM}; 5 is usual."
        )


def export(result: Result, path: Path, to: Format, cell_radius_um: float | None = None) -> None:
    """Write `path` whole or not at all. A radius of 0 gives no cells, as in QuPath."""
    if to not in SUFFIXES:
        raise UsageError(f'There is no export to "{to}". Choose from {", ".join(SUFFIXES)}.')
    check_cell_radius(cell_radius_um)
    importlib.import_module(f"{__name__}.to_{to}").write(result, path, cell_radius_um or None)
