"""What a worker is told about the slide that it works on. Pixels never pass between the command and its workers."""

import os
import socket
import uuid
from dataclasses import dataclass, field
from pathlib import Path

import wsiseg
from wsiseg.inputs.entries import Entry
from wsiseg.models.card import Model
from wsiseg.results.provenance import DEFAULTED
from wsiseg.results.publishing import WORK
from wsiseg.segmentation.method import Method
from wsiseg.settings import Assay, DabIn, DabThresholds, Device, Settings


def process_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


@dataclass(frozen=True)
class Attempt:
    """One run's attempt at one slide.

    `evidence` is a folder in which a worker that dies leaves a trace. `given` has the settings that were not left to
    their defaults. `driver` names the command's process, and `version` is its wsiseg's.
    """

    entry: Entry
    folder: Path
    evidence: Path
    method: Method
    given: dict[str, str]
    overwrite: bool
    device: Device
    mpp: float | None
    assay: Assay
    dab_thresholds: DabThresholds
    dab_in: DabIn
    read_timeout_s: float
    version: str = field(default_factory=lambda: wsiseg.__version__)
    driver: str = field(default_factory=process_name)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def of(cls, entry: Entry, folder: Path, model: Model, settings: Settings) -> Attempt:
        return cls(
            entry=entry,
            folder=folder,
            evidence=folder / WORK / "evidence",
            given={name: str(getattr(settings, name)) for name in DEFAULTED if name in settings.model_fields_set},
            overwrite=settings.overwrite,
            method=Method.of(model, settings),
            device=settings.device,
            mpp=settings.mpp,
            assay=entry.assay or settings.assay,
            dab_thresholds=settings.dab_thresholds,
            dab_in=settings.dab_in,
            read_timeout_s=settings.read_timeout_s,
        )
