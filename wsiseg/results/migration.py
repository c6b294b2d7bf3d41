"""Results of format 1, as wsiseg 0.1 and 0.2 wrote them, read as today's. Nothing on disk is changed."""

import json
from pathlib import Path
from typing import Any

# Where format 1 noted a failed attempt on a slide that had results. The journal holds such notes now.
ATTEMPT = "attempt.json"
DEFAULT_SETTINGS = {"model": "compact", "stain": "slide", "refine": False}
DEFAULT_TILE_SIZES = {"dsredn": 1024, "rsnn": 512, "kfcm": 1024}
USUAL_TILE_SIZE = 2048


def current(stored: Any) -> Any:
    """The content of a `summary.json`, with what later formats added. `format_version` stays, for the table's sake."""
    if not isinstance(stored, dict) or stored.get("format_version") != 1:
        return stored
    settings, model = stored.get("settings"), stored.get("model")
    if not isinstance(settings, dict) or not isinstance(model, str):
        return stored
    used = settings | {"model": model}
    defaults = DEFAULT_SETTINGS | {"tile_size": DEFAULT_TILE_SIZES.get(model, USUAL_TILE_SIZE)}
    given = {name: str(used.get(name)) for name, default in defaults.items() if used.get(name) != default}
    added = {
        # Format 1 knew only H&E, and flagged what did not look like it.
        "assay": None if "not H&E" in (stored.get("flags") or ()) else "he",
        "pools": _pools(stored),
        "model_version": str(settings.get("model_checksum"))[:8],
    }
    return added | stored | {"settings": {"given": given} | settings}


def _pools(stored: dict[str, Any]) -> list[dict[str, Any]]:
    """Sums from the means. Where regions overlap, a class of several has none: it would count nuclei twice."""
    regions = stored.get("regions") or []
    pools = [{"region_class": "all", "sums": _sums(stored)}]
    overlap = sum(region["nuclei"] for region in regions) > (stored.get("nuclei") or 0)
    for kind in dict.fromkeys(region["kind"] for region in regions if region["kind"] not in ("", "all")):
        own = [region for region in regions if region["kind"] == kind]
        if len(own) == 1 or not overlap:
            pools += [{"region_class": kind, "sums": _sums(region)} for region in own]
    return pools


def _sums(group: dict[str, Any]) -> dict[str, Any]:
    count, figures = group.get("nuclei") or 0, group.get("figures") or {}
    means = {name: value or 0 for name, value in figures.items() if name.startswith("mean_")}
    area, spread = means.get("mean_area_um2", 0), figures.get("area_cv") or 0
    return {
        "nuclei": count,
        "tissue_mm2": figures.get("tissue_mm2") or 0,
        "ratios": {name: [mean * count, count] for name, mean in means.items()},
        "spreads": {"area_cv": [count, area * count, area**2 * (1 + spread**2) * count]},
    }


def failed_attempt(folder: Path) -> str | None:
    """The message of a failed attempt that format 1 kept beside a slide's results."""
    try:
        attempt = json.loads((folder / ATTEMPT).read_bytes())
        return str(attempt["message"]) if attempt["status"] == "failed" else None
    except OSError, ValueError, KeyError:
        return None
