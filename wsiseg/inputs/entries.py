"""A slide as the user named it."""

from dataclasses import dataclass, field
from pathlib import Path

from wsiseg.settings import Assay
from wsiseg.slides import formats


@dataclass(frozen=True)
class Entry:
    """`name` is its path below its input. `others` are further files of its DICOM series. The rest is a manifest's."""

    name: str
    path: Path
    others: tuple[Path, ...] = ()
    mpp: float | None = None
    roi: Path | None = None
    truth: Path | None = None
    classes: Path | None = None
    assay: Assay | None = None
    columns: dict[str, str] = field(default_factory=dict)
    problem: str | None = None
    truth_problem: str | None = None

    @property
    def files(self) -> tuple[Path, ...]:
        """Everything that holds its pixels."""
        return (self.path, *self.others, *formats.companions(self.path))
