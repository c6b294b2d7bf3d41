"""Every column of the table of nuclei, described once. Tables, GeoJSON, summaries, pages and exports read this.

A column is *found* tile by tile, from a nucleus's shape or from its pixels, or it is *derived* from the table.
A function returns its columns by name, so several columns may share one.
"""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass

import numpy as np
import pyarrow as pa

from wsiseg.measurements import ihc, morphometry, prediction, staining, texture
from wsiseg.measurements.grading import Grading
from wsiseg.measurements.inputs import Shaped, Values, Window
from wsiseg.nuclei.assay import Assay

FLOAT = pa.float32()


@dataclass(frozen=True)
class Column:
    """`title` and `unit` are for pages. `qupath` is its name in QuPath, if it is exported there.

    With `mean`, summaries give its mean under that name, and with `spread` its SD over its mean; with `by_type`, they
    do so for each cell type too. With `assay`, it is null on other slides.
    """

    name: str
    title: str
    unit: str = ""
    _: KW_ONLY
    type: pa.DataType = FLOAT
    qupath: str = ""
    mean: str = ""
    spread: str = ""
    by_type: bool = False
    assay: Assay | None = None

    @property
    def heading(self) -> str:
        return f"{self.title}, {self.unit}" if self.unit else self.title

    def applies_to(self, assay: Assay) -> bool:
        return self.assay in (None, assay)


class Family[Source]:
    """A function, and the columns that it gives."""

    def __init__(self, function: Callable[[Source], Values], *columns: Column) -> None:
        self.function, self.columns = function, columns


DENSITY = "optical density"

# fmt: off
OF_SHAPE: list[Family[Shaped]] = [
    Family(
        morphometry.size_and_shape,
        Column("x_px", "x", "px", type=pa.float64()),
        Column("y_px", "y", "px", type=pa.float64()),
        Column("area_um2", "Area", "µm²", qupath="Area µm^2", mean="mean_area_um2", spread="area_cv", by_type=True),
        Column("perimeter_um", "Perimeter", "µm"),
        Column("major_axis_um", "Major axis", "µm"),
        Column("minor_axis_um", "Minor axis", "µm"),
        Column("orientation_deg", "Orientation", "degrees"),
        Column("eccentricity", "Eccentricity", mean="mean_eccentricity", by_type=True),
        Column("circularity", "Circularity", qupath="Circularity", mean="mean_circularity", by_type=True),
        Column("solidity", "Solidity", qupath="Solidity", mean="mean_solidity", by_type=True),
    ),
    Family(
        morphometry.outline_length,
        Column("outline_length_um", "Length of the outline", "µm", qupath="Length µm"),
    ),
]

OF_PIXELS: list[Family[Window]] = [
    Family(
        staining.stains,
        Column("haematoxylin_mean", "Haematoxylin", DENSITY, qupath="Hematoxylin: Mean", mean="mean_haematoxylin",
               by_type=True),
        Column("haematoxylin_std", "SD of haematoxylin", DENSITY),
        Column("eosin_mean", "Eosin", DENSITY, qupath="Eosin: Mean", mean="mean_eosin", assay="he"),
        Column("eosin_std", "SD of eosin", DENSITY, assay="he"),
    ),
    Family(
        prediction.confidence,
        Column("confidence", "Confidence", qupath="Confidence", mean="mean_confidence"),
    ),
    Family(
        prediction.cell_type,
        Column("cell_type", "Cell type", type=pa.string()),
        Column("cell_type_probability", "Probability of its type", qupath="Cell type probability"),
    ),
    Family(
        texture.chromatin,
        Column("texture_contrast", "Chromatin contrast", mean="mean_texture_contrast", by_type=True),
        Column("texture_homogeneity", "Chromatin homogeneity", mean="mean_texture_homogeneity", by_type=True),
        Column("texture_entropy", "Chromatin entropy", mean="mean_texture_entropy", by_type=True),
        Column("texture_rim_ratio", "Rim over centre", mean="mean_texture_rim_ratio", by_type=True),
    ),
    Family(
        ihc.dab,
        Column("dab_mean", "DAB in the nucleus", DENSITY, qupath="DAB: Mean", mean="mean_dab", assay="ihc"),
        Column("dab_ring_mean", "DAB in the ring", DENSITY, qupath="Ring: DAB: Mean", mean="mean_dab_ring",
               assay="ihc"),
    ),
]

DERIVED: list[Family[tuple[pa.RecordBatch, Grading]]] = [
    Family(ihc.positivity, Column("positivity", "DAB grade", type=pa.int8(), assay="ihc")),
]
# fmt: on

ID = Column("id", "Id", type=pa.int32())
# Only the table of a slide that has regions has these.
OF_REGIONS = (
    Column("region", "First region", type=pa.string()),
    Column("regions", "Regions", type=pa.list_(pa.string())),
    Column("region_classes", "Classes of its regions", type=pa.list_(pa.string())),
)


def columns_of[Source](families: Iterable[Family[Source]]) -> list[Column]:
    return [column for family in families for column in family.columns]


FOUND = (*columns_of(OF_SHAPE), *columns_of(OF_PIXELS))
COLUMNS = {column.name: column for column in (ID, *FOUND, *columns_of(DERIVED), *OF_REGIONS)}


def measure[Source](
    families: Iterable[Family[Source]], source: Source, count: int, assay: Assay | None = None
) -> dict[str, pa.Array]:
    """The columns of `count` nuclei. One that is for another assay, or that its function leaves out, is null."""
    arrays = {}
    for family in families:
        wanted = [column for column in family.columns if assay is None or column.applies_to(assay)]
        values = family.function(source) if wanted and count else {}
        for column in family.columns:
            is_known = column in wanted and column.name in values
            arrays[column.name] = _array(values[column.name], column) if is_known else pa.nulls(count, column.type)
    return arrays


def _array(values: np.ndarray, column: Column) -> pa.Array:
    if values.dtype.kind != "f":
        return pa.array(values, column.type)
    missing = ~np.isfinite(values)
    return pa.array(values, mask=missing if missing.any() else None).cast(column.type, safe=False)
