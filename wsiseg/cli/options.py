"""Options that several commands share. None means that the default, or the config file's value, holds."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

Model = Annotated[
    str | None,
    Option(
        metavar="NAME|FILE",
        help="compact (the default), compact-open, precise, dsredn, rsnn, kfcm, or a file from `train`.",
    ),
]
Refine = Annotated[bool | None, Option("--refine/--no-refine", help="Refine the boundaries with KFCM and EBFT.")]
Stain = Annotated[
    Literal["slide", "tile", "off"] | None,
    Option(help="Fit Macenko normalisation once per slide (the default), per tile, or not at all."),
]
Assay = Annotated[
    Literal["auto", "he", "ihc"] | None, Option(help="H&E, or IHC with DAB. auto, the default, decides for each slide.")
]
Mpp = Annotated[float | None, Option(help="µm per pixel, for files that have no believable pixel size.")]
Truth = Annotated[
    Path | None,
    Option(metavar="DIR", help="True nuclei, named after the slides: label images, QuPath GeoJSON or Aperio XML."),
]
Device = Annotated[
    Literal["auto", "cpu", "cuda", "mps"] | None, Option(help="auto, the default, takes CUDA if there is any.")
]
TileSize = Annotated[int | None, Option(help="The side of a tile, in the model's pixels.")]
Data = Annotated[
    Path,
    Argument(help="A folder that has index.csv, or images/ and labels/; a manifest; or images, with --truth."),
]
Results = Annotated[Path, Argument(help="The results folder.")]
