"""What a run tells its caller about each slide."""

from dataclasses import dataclass
from pathlib import Path

from wsiseg.results.summary import Summary


@dataclass(frozen=True)
class Ending:
    """How an attempt ended. `summary` is that of the slide's results under its own name, or says why it failed."""

    folder: Path
    summary: Summary
    is_reused: bool = False
    # Made with the weights or the defaults of an earlier release.
    is_outdated: bool = False
    copy_of: str | None = None
    # Why earlier results were set aside.
    superseded: str = ""
