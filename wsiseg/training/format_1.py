"""Training checkpoints that wsiseg 0.1 and 0.2 left, which carry on as the untyped network that they hold."""

from collections.abc import Sequence
from typing import Any

from wsiseg.models.card import Model
from wsiseg.training.checkpoints import identity_of
from wsiseg.training.example import Example
from wsiseg.training.recipe import Recipe

# The checksums of the weights that were bundled then.
RELEASED = {
    "compact": "92d20a15260c031644db63f3b25f5a9f6581ad27e5653bbce959c4434d399748",
    "compact-open": "232155917b144e73e8f3cada6da7381410d10de499887fff1761a1aa9000bc46",
    "dsredn": "308c1aa3256fdd36eb49c61514b483c59d3fc3b8dd5ac7745d71dc56bcd09a64",
    "rsnn": "04f7f48853777fbdf5889b8fbbd8bbd8f6d3312821947f97e6e4f87dfb6e447f",
}


def recipe_of_checkpoint(
    identity: str, recipe: Recipe, start: Model | None, examples: Sequence[Example]
) -> Recipe | None:
    """The recipe with which to carry on, if the same command made a checkpoint of this identity in format 1."""
    name = recipe.architecture.partition("-")[0]
    unwritten = {key for key in ("frozen_share", "faded_share") if not getattr(recipe, key)}
    later: dict[str, Any] = dict.fromkeys({"pruned_from", "teacher", "showings", "type_weight", *unwritten}, True)
    sources = {"sources": {"__all__": {"types_only", "hold_out"}}}
    written = recipe.model_copy(update={"architecture": name}).model_dump_json(exclude=later | sources)
    if identity != identity_of(written, RELEASED.get(start.source, start.checksum) if start else None, examples):
        return None
    return recipe.model_copy(update={"architecture": "compact-untyped"}) if name == "compact" else recipe
