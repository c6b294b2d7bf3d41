"""The settings of a run, from the command line, a TOML file or Python."""

import difflib
import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from wsiseg.errors import UsageError

MPP_RANGE = (0.05, 50.0)
MAX_OPTICAL_DENSITY = 4

Device = Literal["auto", "cpu", "cuda", "mps"]
Stain = Literal["slide", "tile", "off"]
Assay = Literal["auto", "he", "ihc"]
DabIn = Literal["nucleus", "ring"]
# The optical densities of DAB at which a cell becomes 1+, 2+ and 3+.
DabThresholds = tuple[float, float, float]


class Strict(BaseModel):
    """Frozen, and a misspelt key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Jobs(Strict):
    """The jobs that `cluster` submits."""

    queue: str | None = None
    account: str | None = None
    walltime: str = Field(default="04:00:00", pattern=r"^[\d:-]+$")
    cores: int = Field(default=4, ge=1)
    memory_gb: int = Field(default=8, ge=1)
    gpus: int = Field(default=0, ge=0)
    max_jobs: int = Field(default=10, ge=1)
    interface: str | None = None
    host: str | None = None
    directives: tuple[str, ...] = ()
    prologue: tuple[str, ...] = ()


class Tls(Strict):
    """The certificates for a `scheduler` that uses TLS."""

    ca_file: Path
    cert: Path
    key: Path | None = None


class Settings(Strict):
    """Every option of `wsiseg run`; docs/running.md describes them."""

    model: str = "compact"
    refine: bool = False
    stain: Stain = "slide"
    assay: Assay = "auto"
    dab_thresholds: DabThresholds = (0.2, 0.4, 0.6)
    dab_in: DabIn = "nucleus"
    mpp: float | None = Field(default=None, ge=MPP_RANGE[0], le=MPP_RANGE[1])
    roi: Path | None = None
    truth: Path | None = None
    tile_size: int | None = Field(default=None, ge=64, le=8192)
    workers: int | None = Field(default=None, ge=1)
    device: Device = "auto"
    scheduler: str | None = None
    cluster: Literal["slurm", "pbs", "sge", "lsf"] | None = None
    shard: tuple[int, int] = (1, 1)
    overwrite: bool = False
    min_age_minutes: float = Field(default=0, ge=0)
    read_timeout_s: float = Field(default=300, gt=0)
    jobs: Jobs = Jobs()
    tls: Tls | None = None

    @field_validator("model", mode="before")
    @classmethod
    def _name_or_file(cls, value: Any) -> Any:
        return str(value) if isinstance(value, Path) else value

    @field_validator("dab_thresholds", mode="before")
    @classmethod
    def _three_rising_densities(cls, value: Any) -> Any:
        try:
            weak, moderate, strong = map(float, value.split(",") if isinstance(value, str) else value)
            if 0 < weak < moderate < strong <= MAX_OPTICAL_DENSITY:
                return weak, moderate, strong
        except TypeError, ValueError:
            pass
        raise ValueError(f"give three rising optical densities from 0 to {MAX_OPTICAL_DENSITY}, such as 0.2,0.4,0.6")

    @field_validator("shard", mode="before")
    @classmethod
    def _split_shard(cls, value: Any) -> Any:
        return value.split("/") if isinstance(value, str) else value

    @model_validator(mode="after")
    def _consistent(self) -> Settings:
        if not 1 <= self.shard[0] <= self.shard[1]:
            raise ValueError("a shard is I/N with I from 1 to N")
        if self.scheduler and self.cluster:
            raise ValueError("give --scheduler or --cluster, not both")
        return self


def load[Model: BaseModel](
    kind: type[Model], file: Path | None, overrides: dict[str, Any], defaults: dict[str, Any] | None = None
) -> Model:
    """Build `kind` from `defaults`, then a TOML file, then those `overrides` that are not None."""
    try:
        written = tomllib.loads(file.read_text(encoding="utf-8-sig")) if file else {}
    except (OSError, ValueError) as error:
        raise UsageError(f"{file}: cannot be read ({error}). It must be TOML, saved as UTF-8.") from error
    given = {key: value for key, value in overrides.items() if value is not None}
    written = {key.replace("-", "_"): value for key, value in written.items()}
    try:
        return kind.model_validate((defaults or {}) | written | given)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            key, cause = ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "extra_forbidden":
                similar = difflib.get_close_matches(key.lower(), kind.model_fields, 1) if "." not in key else []
                cause = f"no such setting; did you mean {similar[0]}?" if similar else "no such setting"
            where = f"{file}: " if key.partition(".")[0] in written.keys() - given.keys() else ""
            problems.append(f"{where}{key}: {cause}" if key else cause)
        raise UsageError("\n".join(problems)) from None
