"""A slide's work folder, whose part files are the run's checkpoints.

`survey.npz` holds the survey, `parts/N` the nuclei that tile N found, `seams/N` what settling took from them and
added, and `counts.json` how many each tile is left with. `staged/` holds outputs until they are published.
"""

import io
import json
import os
import zipfile
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from wsiseg import files
from wsiseg.geometry import Box
from wsiseg.results.ground import restored_regions, stored_regions
from wsiseg.segmentation import seams
from wsiseg.segmentation.plan import Plan, Survey
from wsiseg.segmentation.table import no_nuclei, numbered, touching


def _write(path: Path, nuclei: pa.RecordBatch, note: object) -> None:
    """Uncompressed Arrow, so that a reader maps it and touches only the columns that it needs."""
    nuclei = nuclei.replace_schema_metadata({"note": json.dumps(note)})
    with files.atomic(path) as draft, draft.open("wb") as file, pa.ipc.new_file(file, nuclei.schema) as writer:
        writer.write_batch(nuclei)


def _read(path: Path) -> tuple[pa.RecordBatch, Any]:
    nuclei = pa.ipc.open_file(pa.memory_map(os.fsencode(path))).get_batch(0)
    return nuclei.replace_schema_metadata(None), json.loads(nuclei.schema.metadata[b"note"])


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder, self.staged = folder, folder / "staged"

    def save_survey(self, survey: Survey) -> None:
        texts = {"plan": survey.plan.model_dump_json(), "regions": json.dumps(stored_regions(survey.regions))}
        content = io.BytesIO()
        encoded: dict[str, Any] = {name: np.frombuffer(text.encode(), np.uint8) for name, text in texts.items()}
        np.savez(content, thumbnail=survey.thumbnail, cover=survey.cover, **encoded)
        files.write(self.folder / "survey.npz", content.getvalue())

    @cached_property
    def survey(self) -> Survey:
        with np.load(self.folder / "survey.npz") as stored:
            regions = restored_regions(json.loads(stored["regions"].tobytes()))
            return Survey(
                Plan.model_validate_json(stored["plan"].tobytes()), stored["thumbnail"], stored["cover"], regions
            )

    def earlier_survey(self) -> Survey | None:
        """None if there is none, or if a power cut has left it unfinished."""
        try:
            return self.survey
        except OSError, ValueError, EOFError, zipfile.BadZipFile:
            return None

    def save_part(self, tile: int, nuclei: pa.RecordBatch, note: dict[str, Any]) -> None:
        _write(self.folder / f"parts/{tile}", nuclei, note)

    def part(self, tile: int) -> tuple[pa.RecordBatch, dict[str, Any]]:
        return _read(self.folder / f"parts/{tile}")

    def is_finished(self, tile: int) -> bool:
        """Whether a tile has a whole part file, for which all its pixels could be read."""
        try:
            return not self.part(tile)[1]["unreadable"]
        except OSError, pa.ArrowInvalid:
            return False

    def settle(self, tile: int) -> int:
        """Settle a tile's seams, and count the nuclei that it is left with."""
        kept, trimmed = seams.settle(self.survey.plan, tile, lambda each: self.part(each)[0])
        _write(self.folder / f"seams/{tile}", trimmed, np.flatnonzero(~kept).tolist())
        return int(kept.sum()) + len(trimmed)

    @cached_property
    def first_ids(self) -> list[int]:
        """The first id of each tile, and one past the last of all."""
        return [1, *(np.cumsum(json.loads((self.folder / "counts.json").read_bytes()), dtype=int) + 1).tolist()]

    def nuclei(self, tile: int, box: Box | None = None) -> pa.RecordBatch:
        """A tile's final, numbered nuclei; with `box`, only those that touch it."""
        own, (trimmed, dropped) = self.part(tile)[0], _read(self.folder / f"seams/{tile}")
        kept = np.ones(len(own), bool)
        kept[dropped] = False
        final = seams.final_nuclei(own, kept, trimmed, self.first_ids[tile])
        return final if box is None else final.filter(touching(final, box))

    def all_nuclei(self) -> Iterator[pa.RecordBatch]:
        return map(self.nuclei, range(len(self.survey.plan.tiles)))

    def nearby(self, box: Box) -> pa.RecordBatch:
        """The final nuclei that touch a level-0 box."""
        found = [self.nuclei(tile, box) for tile in self.survey.plan.tiles_reaching(box)]
        return pa.concat_batches(found or [numbered(no_nuclei(), 1)])


@lru_cache(maxsize=3)
def workspace(folder: Path, _run: str) -> Workspace:
    """A workspace that keeps its survey in memory from one task of a run to the next."""
    return Workspace(folder)
