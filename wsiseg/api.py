"""The Python interface. docs/python.md has examples."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from wsiseg.errors import UsageError
from wsiseg.measurements.grading import Grading
from wsiseg.models.card import find_model
from wsiseg.models.devices import choose_device
from wsiseg.results.result import Result, open_result
from wsiseg.settings import Assay, DabIn, DabThresholds, Device, Settings, Stain, load

if TYPE_CHECKING:
    from wsiseg.cluster.workers import Client

__all__ = ["Result", "Segmentation", "open_result", "run", "segment"]


@dataclass(frozen=True, repr=False)
class Segmentation:
    """`labels` (H, W) holds the `id` of each nucleus of `table`, and 0 elsewhere."""

    labels: NDArray[np.int32]
    table: pa.Table

    def __repr__(self) -> str:
        return f"Segmentation({len(self.table)} nuclei in {self.labels.shape})"


def segment(
    image: ArrayLike,
    mpp: float,
    *,
    model: str | Path = "compact",
    stain: Stain = "slide",
    assay: Assay = "auto",
    dab_thresholds: DabThresholds | None = None,
    dab_in: DabIn = "nucleus",
    refine: bool = False,
    tile_size: int | None = None,
    device: Device = "auto",
) -> Segmentation:
    """Find the nuclei in an (H, W, 3) RGB or (H, W, 4) RGBA array of 8 or 16 bits, at `mpp` µm per pixel."""
    from wsiseg.results.table import public_table
    from wsiseg.segmentation.method import Method
    from wsiseg.segmentation.survey import survey
    from wsiseg.segmentation.whole import labels_of, segment_whole, segmenter_for
    from wsiseg.slides.arrays import array_slide
    from wsiseg.slides.pixel_size import pixel_size
    from wsiseg.slides.samples import pixels_of

    options: dict[str, Any] = {"mpp": mpp, "model": model, "stain": stain, "refine": refine, "device": device}
    options |= {"tile_size": tile_size, "assay": assay, "dab_thresholds": dab_thresholds, "dab_in": dab_in}
    settings, pixels = load(Settings, None, options), pixels_of(image)
    if pixels.ndim != 3 or pixels.shape[2] not in (3, 4) or not pixels.size:
        raise UsageError(f"The image has the shape {pixels.shape}. Give an array of (height, width, 3) RGB values.")
    slide, found = array_slide("the image", "numpy", [pixels], "YXC"), find_model(settings.model)
    surveyed = survey(
        slide, pixel_size(slide.name, None, mpp, None), found.card, Method.of(found, settings), assay=settings.assay
    )
    nuclei = segment_whole(slide, surveyed, segmenter_for(found, choose_device(device)))
    grading = Grading(settings.dab_thresholds, settings.dab_in)
    return Segmentation(labels_of(nuclei, slide.canvas), public_table(nuclei, surveyed.plan.assay, grading))


def run(
    inputs: str | Path | Sequence[str | Path],
    output: str | Path = "results",
    *,
    client: "Client | None" = None,
    config: str | Path | None = None,
    **settings: Any,
) -> list[Result]:
    """Do what `wsiseg run` does, on `client` if one is given. `settings` are its options, such as `model` or `mpp`.

    A slide that fails raises nothing: look at each result's `summary.status`.
    """
    from wsiseg.batch.progress import Observer
    from wsiseg.batch.runner import run_batch

    paths = [Path(inputs)] if isinstance(inputs, str | Path) else [Path(path) for path in inputs]
    chosen = load(Settings, Path(config) if config else None, settings)
    return [Result(end.folder, end.summary) for end in run_batch(paths, Path(output), chosen, Observer(), client)]
