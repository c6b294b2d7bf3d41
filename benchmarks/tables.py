"""What follows from the table, on made-up nuclei: `python -m benchmarks.tables [--slides N] [--millions N]`.

Times are of one core.
"""

import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import shapely
import typer

from benchmarks.measure import fresh
from tests.made_up import GRADING, random_nuclei, write_result
from wsiseg.geometry import Box
from wsiseg.results import cases
from wsiseg.results.geojson import NEEDED, write_geojson
from wsiseg.results.ledger import MARKER, read_ledger
from wsiseg.results.result import Result
from wsiseg.results.summary import GEOJSON, REGIONS, SUMMARY, TABLE
from wsiseg.results.table import BBOX, open_table, write_table
from wsiseg.slides.annotations import Annotation

TILE_PX = 2000  # 1 mm
PER_TILE = 7000


@contextmanager
def timed(title: str, times: int = 1) -> Iterator[None]:
    start = time.process_time()
    yield
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{title}: {(time.process_time() - start) / times:.3g} s (peak so far {peak_gb:.2f} GB)")


def tiles(canvas: Box) -> Iterator[object]:
    rng = np.random.default_rng(0)
    return (random_nuclei(rng, PER_TILE, tile) for tile in canvas.cells(TILE_PX))


def many_slides(count: int) -> None:
    results, canvas = fresh("many-tables"), Box(0, 0, TILE_PX, TILE_PX)
    strips = [shapely.box(left, 0, left + 300, TILE_PX) for left in range(0, TILE_PX, 200)]
    regions = [Annotation(strip, f"r{k}", ("Tumor", "Stroma", "Necrosis")[k % 3]) for k, strip in enumerate(strips)]
    summary = write_result(results / "0", tiles(canvas), canvas, regions)
    for number in range(1, count):
        (folder := results / str(number)).mkdir()
        (folder / MARKER).touch()
        (folder / REGIONS).write_bytes((results / "0" / REGIONS).read_bytes())
        settings = summary.settings.model_copy(update={"slide_checksum": str(number)})
        own = {"slide": str(number), "path": str(folder), "columns": {"case": str(number // 3)}, "settings": settings}
        summary.model_copy(update=own).save(folder / SUMMARY)
    with timed(f"cases.csv and regions.csv of {count:,} slides with {len(regions)} regions each"):
        rows = read_ledger(results)
        cases.write_cases(results / cases.CASES, cases.pool_cases(rows))
        cases.write_regions(results / REGIONS, rows)


def many_regions() -> None:
    canvas = Box(0, 0, 4 * TILE_PX, 4 * TILE_PX)
    squares = [Annotation(shapely.box(*cell & canvas), str(cell), "Square") for cell in canvas.cells(56)]
    for regions in ([], squares):
        with timed(f"The table and figures of 16 mm² with {len(regions):,} regions"):
            write_result(fresh("many-regions") / "a", tiles(canvas), canvas, regions)


def many_nuclei(millions: float) -> None:
    side = round((millions * 1e6 / PER_TILE) ** 0.5) * TILE_PX
    folder, canvas = fresh("many-nuclei") / "a", Box(0, 0, side, side)
    with timed("Making up nuclei, their table, figures and hot spot"):
        summary = write_result(folder, tiles(canvas), canvas)
    corners = np.random.default_rng(0).integers(side - TILE_PX, size=(20, 2))
    with timed(f"All columns of 1 mm² out of {summary.nuclei:,} nuclei", len(corners)):
        for left, top in corners.tolist():
            Result(folder, summary).nuclei((left, top, left + TILE_PX, top + TILE_PX))
    table = open_table(folder / TABLE)
    with timed("Grading the table again"):
        write_table(folder / "again.parquet", table.batches([*table.names, BBOX]), [], "ihc", GRADING)
    with timed("Its GeoJSON"):
        write_geojson(folder / GEOJSON, table.batches(NEEDED), (0, 0), summary.types)


def main(slides: int = 1000, millions: float = 2.8) -> None:
    many_slides(slides)
    many_regions()
    many_nuclei(millions)


if __name__ == "__main__":
    typer.run(main)
