"""Whether the results that a slide's folder holds may stand."""

from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from wsiseg.batch import writing
from wsiseg.batch.attempt import Attempt
from wsiseg.batch.finding import SURVEYING, Recheck
from wsiseg.batch.stage import Stages, run_one
from wsiseg.errors import SlideError
from wsiseg.models.card import BUNDLED
from wsiseg.results.provenance import WORDS, Provenance
from wsiseg.results.publishing import damaged_file
from wsiseg.results.summary import GEOJSON, Summary


class Action(Enum):
    KEEP = auto()
    # Segment the slide, and then delete whatever was there.
    REPLACE = auto()
    # Segment the slide, and then set aside what was there.
    SUPERSEDE = auto()


class Decision(NamedTuple):
    """`reason` says why results are superseded. Those that are kept may be of an earlier release's making."""

    action: Action
    reason: str = ""
    is_outdated: bool = False


def decide(
    attempt: Attempt, folder: Path, old: Summary | None, new: Provenance, is_rechecked: bool
) -> Stages[Decision]:
    """Raises if the results in `folder` have other settings, and may not be replaced."""
    if old is None or old.settings is None:
        return Decision(Action.REPLACE)
    if old.settings.slide_checksum != new.slide_checksum:
        return Decision(Action.SUPERSEDE, "the file has changed")

    is_in_doubt = old.format_version == 1 and not is_rechecked
    differences = _differences(attempt, old, new, is_in_doubt)
    upgraded = {name for name in differences if _is_due_to_upgrade(name, attempt, old, new)}
    asked = differences - upgraded
    if is_in_doubt and "mpp" in asked and old.mpp_source != "manifest" and not attempt.entry.mpp:
        asked.remove("mpp")  # The second look tells a pixel size that was misread from one that is asked for.
    damaged = damaged_file(folder)
    if damaged == GEOJSON and old.format_version > 1:
        damaged = None
    may_derive = asked == {"regions_checksum"} and old.succeeded and not damaged
    if may_derive and not (upgraded and attempt.overwrite) and (yield from writing.covers_regions(attempt, old)):
        asked = set()
    if asked or (upgraded and attempt.overwrite):
        return _replace_if_allowed(attempt, old, asked)

    if is_in_doubt and (misreading := (yield from run_one(SURVEYING, Recheck(old)))):
        return Decision(Action.SUPERSEDE, f"wsiseg {old.versions['wsiseg']} misread it ({misreading})")
    if "mpp" in differences:
        return _replace_if_allowed(attempt, old, {"mpp"})
    if damaged:
        return Decision(Action.SUPERSEDE, f"{damaged} was missing or damaged")
    if not old.succeeded:
        is_same_work = not differences and old.versions["wsiseg"] == attempt.version
        return Decision(Action.REPLACE) if is_same_work else Decision(Action.SUPERSEDE, "it was not whole")
    return Decision(Action.KEEP, is_outdated=bool(upgraded))


def _differences(attempt: Attempt, old: Summary, new: Provenance, is_in_doubt: bool) -> set[str]:
    """An assay differs only from the one that was used. `auto` accepts any, unless it may look again."""
    assert old.settings is not None
    differences = old.settings.differences(new)
    is_accepted = not attempt.overwrite if new.assay == "auto" else new.assay == old.assay
    return differences - {"assay"} if is_accepted or is_in_doubt else differences


def _is_due_to_upgrade(name: str, attempt: Attempt, old: Summary, new: Provenance) -> bool:
    """Whether a field differs although the command is the same, as bundled weights or a default have changed."""
    assert old.settings is not None
    then, now = old.settings.given, new.given
    if name == "model_checksum":
        is_default = "model" not in then and "model" not in now
        return attempt.method.model in BUNDLED and (is_default or attempt.method.model == old.model)
    if name in ("stain", "refine", "tile_size"):
        return now.get(name) in (then.get(name), str(getattr(old.settings, name)))
    return False


def _replace_if_allowed(attempt: Attempt, old: Summary, asked: set[str]) -> Decision:
    if attempt.overwrite:
        return Decision(Action.REPLACE)
    cause = f"other settings ({', '.join(word for name, word in WORDS.items() if name in asked)})."
    if asked == {"model_checksum"} and old.model == Path(attempt.method.model).name:
        cause = f"other weights of {old.model}. To keep them, give the file of those weights with --model."
    raise SlideError(
        f"{attempt.entry.name}: its results were made with {cause} "
        "Use --overwrite to replace them, or -o for another folder."
    )
