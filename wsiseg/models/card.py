"""Model files: one safetensors file that holds the weights and a card that describes them."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import safetensors.numpy
import xxhash
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from safetensors import SafetensorError, safe_open

from wsiseg import files
from wsiseg.errors import UsageError
from wsiseg.models import format_1
from wsiseg.models.architectures import ARCHITECTURES, Architecture, Needs
from wsiseg.models.program import PROGRAM, Program

FORMAT_VERSION = 2
# The keys of a file's metadata.
CARD, INT8, SEAL = "wsiseg", "int8", "checksum"
WEIGHTS = Path(__file__).with_name("weights")
TEST_SCORES = WEIGHTS / "scores.json"
BUNDLED = ("compact", "compact-open", "precise", "dsredn", "rsnn", "kfcm")


class Decoding(BaseModel, frozen=True):
    """What is chosen on validation images. `instances.decode` says what it means."""

    threshold: float = 0.0
    pile_gap: int = Field(default=0, ge=0, le=8)
    lean: float | None = Field(default=None, gt=0, le=1)
    calibration: tuple[float, float, float, float, float] = (0, 1, 0, 0, 0)
    min_confidence: float = 0.0


class DataCredit(BaseModel, frozen=True):
    name: str
    credit: str
    licence: str
    images: int


class Card(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    architecture: Architecture | Literal["kfcm"]
    mpp: float
    macenko: bool = True
    licence: str
    data: tuple[DataCredit, ...] = ()
    types: tuple[str, ...] = ()
    # For each type, the weights that turn the terms of `decode_with_terms` into its logit.
    classifier: tuple[tuple[float, ...], ...] = ()
    ihc_shifts: tuple[float, ...] = ()  # Added to those logits on IHC.
    decoding: Decoding = Decoding()
    recipe: dict[str, Any] = {}
    identity: str = ""  # A checksum of the recipe and the data.
    validation: dict[str, dict[str, float]] = {}
    parent_validation: dict[str, dict[str, float]] = {}  # Of the model that it was fine-tuned from.

    @property
    def needs(self) -> Needs:
        return ARCHITECTURES[self.architecture]


@dataclass(frozen=True)
class Model:
    """`source` is what finds it again on another machine: a bundled name or an absolute path."""

    source: str
    card: Card
    checksum: str
    path: Path | None = None
    program: Program | None = None

    @property
    def name(self) -> str:
        return Path(self.source).name

    @property
    def version(self) -> str:
        """Tells apart weights that have one name."""
        return self.checksum[:8]


KFCM = Model("kfcm", Card(architecture="kfcm", mpp=0.5, licence="Apache-2.0"), checksum="kfcm-1")


def find_model(name: str) -> Model:
    """A bundled model by its name, or a file that `wsiseg train` wrote."""
    if name.lower() == "kfcm":
        return KFCM
    bundled = name.lower() in BUNDLED
    path = WEIGHTS / f"{name.lower()}.safetensors" if bundled else Path(name).resolve()
    if not path.is_file():
        raise UsageError(f"{name}: no such model. Give one of {', '.join(BUNDLED)}, or a file from `wsiseg train`.")
    return _read(name.lower() if bundled else str(path), path, path.stat().st_mtime_ns)


@lru_cache(maxsize=8)
def _read(source: str, path: Path, _modified: int) -> Model:
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
        stored = json.loads(metadata[CARD])
        if stored["format_version"] > FORMAT_VERSION:
            raise UsageError(f"{path}: made by a newer wsiseg. Upgrade wsiseg.")
        is_format_1 = stored["format_version"] == 1
        card = Card.model_validate(format_1.upgraded_card(stored) if is_format_1 else stored)
        content = path.read_bytes()
        if not is_format_1 and metadata[SEAL] != _seal(safetensors.numpy.load(content), metadata):
            raise UsageError(f"{path}: damaged, as its content no longer fits its checksum. Copy it again.")
        program = PROGRAM.validate_json(metadata[INT8]) if INT8 in metadata else None
    except (SafetensorError, LookupError, ValueError, TypeError, OSError) as error:
        raise UsageError(f"{path}: not a wsiseg model. Give a .safetensors file from `wsiseg train`.") from error
    return Model(source, card, hashlib.sha256(content).hexdigest(), path, program)


def _seal(tensors: Mapping[str, NDArray[Any]], metadata: Mapping[str, str]) -> str:
    digest = xxhash.xxh3_128((metadata[CARD] + metadata[INT8]).encode())
    for name in sorted(tensors):
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()


def write_model(path: Path, tensors: dict[str, NDArray[Any]], card: Card, program: Program) -> None:
    metadata = {CARD: card.model_dump_json(), INT8: PROGRAM.dump_json(program, exclude_defaults=True).decode()}
    files.write(path, safetensors.numpy.save(tensors, metadata | {SEAL: _seal(tensors, metadata)}))


def test_scores(model: Model) -> dict[str, dict[str, float]]:
    """A bundled model's scores on test sets, which `benchmarks/accuracy.py` records under its checksum."""
    scores: dict[str, dict[str, float]] = json.loads(TEST_SCORES.read_bytes()).get(model.checksum, {})
    return scores
