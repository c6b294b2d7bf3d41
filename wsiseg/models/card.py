"""Model files: one safetensors file that holds the weights and a card that describes them."""

import hashlib
import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError, safe_open

from wsiseg.errors import UsageError
from wsiseg.models.architectures import ARCHITECTURES, Architecture, Needs

FORMAT_VERSION = 1
WEIGHTS = Path(__file__).with_name("weights")
TEST_SCORES = WEIGHTS / "scores.json"
BUNDLED = ("compact", "compact-open", "dsredn", "rsnn", "kfcm")


class Decoding(BaseModel, frozen=True):
    """What is chosen on validation images. `calibration` weighs the terms of `instances.evidence`."""

    threshold: float = 0.0
    pile_gap: int = Field(default=0, ge=0, le=8)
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
    decoding: Decoding = Decoding()
    recipe: dict[str, Any] = {}
    identity: str = ""  # A checksum of the recipe and the data.
    validation: dict[str, dict[str, float]] = {}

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
            card = Card.model_validate_json((file.metadata() or {})["wsiseg"])
    except (SafetensorError, KeyError, ValidationError, OSError) as error:
        raise UsageError(f"{path}: not a wsiseg model. Give a .safetensors file from `wsiseg train`.") from error
    if card.format_version > FORMAT_VERSION:
        raise UsageError(f"{path}: made by a newer wsiseg. Upgrade wsiseg.")
    return Model(source, card, hashlib.sha256(path.read_bytes()).hexdigest(), path)


def test_scores(model: Model) -> dict[str, dict[str, float]]:
    """A bundled model's scores on test sets, which `benchmarks/accuracy.py` records under its checksum."""
    scores: dict[str, dict[str, float]] = json.loads(TEST_SCORES.read_bytes()).get(model.checksum, {})
    return scores
