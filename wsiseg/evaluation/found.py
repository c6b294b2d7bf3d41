"""The nuclei that are scored: a model's, a results folder's, or another tool's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wsiseg.errors import SlideError
from wsiseg.evaluation.classes import SYNONYMS, type_of
from wsiseg.evaluation.points import Points
from wsiseg.evaluation.truth import Labels, Truth
from wsiseg.geometry import Box
from wsiseg.results.mask import read_mask
from wsiseg.results.summary import MASK, TABLE

COLUMNS = ("id", "x_px", "y_px", "cell_type")


@dataclass(frozen=True)
class Found:
    """`read` gives a label image of a box, if there are outlines. The classes of `points` are among `types`."""

    read: Callable[[Box], Labels] | None
    points: Points
    types: tuple[str, ...] = ()

    @classmethod
    def of_table(cls, read: Callable[[Box], Labels], nuclei: pa.Table, types: Sequence[str]) -> Found:
        classes = None
        if types:
            places = pc.index_in(nuclei["cell_type"].cast(pa.string()), pa.array(types)).fill_null(len(types))
            classes = np.array([*types, ""], object)[places.to_numpy()]
        xy = np.c_[nuclei["x_px"].to_numpy(), nuclei["y_px"].to_numpy()]
        return cls(read, Points.of(xy, classes, nuclei["id"].to_numpy()), tuple(types))

    @classmethod
    def of_results(cls, folder: Path, canvas: Box, types: Sequence[str]) -> Found:
        """From the table and the mask in a slide's folder."""
        try:
            with (folder / TABLE).open("rb") as file:
                nuclei = pq.ParquetFile(file).read(list(COLUMNS if types else COLUMNS[:-1]))
        except (OSError, pa.ArrowException) as error:
            raise SlideError(f"{folder / TABLE}: missing or damaged. Run the slide again.") from error
        return cls.of_table(partial(read_mask, folder / MASK, canvas), nuclei, types)

    @classmethod
    def of_saved(cls, saved: Truth) -> Found:
        """From any file that could be true nuclei. Classes are taken as the usual types where they mean one."""
        points = saved.all_points()
        meant = {name: type_of(name, tuple(SYNONYMS)) or name for name in sorted(set(points.classes))}
        classes = [meant[name] for name in points.classes]
        types = tuple(dict.fromkeys(filter(None, meant.values())))
        read = (lambda box: saved.read(box).clip(0)) if saved.has_outlines else None
        return cls(read, Points.of(points.xy, classes, points.ids), types)
