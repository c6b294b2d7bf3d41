"""The optimisation loop, with checkpoints from which it resumes."""

import json
import math
import time
from collections.abc import Callable
from pathlib import Path

import safetensors.torch
import torch
from safetensors import safe_open
from torch import nn

from wsiseg import files
from wsiseg.training.batches import batches, plain_batch
from wsiseg.training.crops import Crops
from wsiseg.training.learner import Learner
from wsiseg.training.recipe import Recipe

CHECKPOINT_SECONDS = 60
CURVE_POINTS = 50
VALIDATION_BATCHES = 12

# (step, training loss, validation loss) at even intervals.
Curve = list[tuple[int, float, float]]


def learning_rate(recipe: Recipe, step: int) -> float:
    """One cycle rises for a twentieth of the run, then falls along a cosine to zero."""
    if recipe.schedule == "constant":
        return recipe.learning_rate
    done = (step + 1) / (recipe.steps + 1)
    return recipe.learning_rate * min(20 * done, 1) * (1 + math.cos(math.pi * done)) / 2


def fit(
    learner: Learner,
    training: Crops,
    validation: Crops,
    checkpoint: Path,
    device: torch.device,
    crop_workers: int,
    on_step: Callable[[int], None],
) -> Curve:
    """Train `learner` in place by the recipe of `training`, carrying on from `checkpoint` if that exists."""
    recipe = training.recipe
    learner.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    groups = [
        {"params": [p for p in learner.parameters() if p.ndim > 1], "weight_decay": recipe.weight_decay},
        {"params": [p for p in learner.parameters() if p.ndim <= 1], "weight_decay": 0},
    ]
    optimiser = (torch.optim.AdamW if recipe.optimiser == "adamw" else torch.optim.Adam)(groups, fused=True)
    start, curve = _restore(checkpoint, learner, optimiser) if checkpoint.exists() else (0, [])
    held_out = [plain_batch(validation, index, device) for index in range(VALIDATION_BATCHES)]

    losses, saved = [], time.monotonic()
    learner.train(not recipe.freeze_statistics)
    for step, batch in enumerate(batches(training, start, device, crop_workers), start):
        for group in optimiser.param_groups:
            group["lr"] = learning_rate(recipe, step)
        loss = learner.loss(batch, recipe)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(learner.parameters(), recipe.gradient_limit)
        optimiser.step()
        losses.append(loss.detach())
        done = step + 1
        if done % max(recipe.steps // CURVE_POINTS, 20) == 0 or done == recipe.steps:
            learner.eval()
            with torch.no_grad():
                held_out_losses = [learner.loss(each, recipe) for each in held_out]
            learner.train(not recipe.freeze_statistics)
            curve.append((done, torch.stack(losses).mean().item(), torch.stack(held_out_losses).mean().item()))
            losses.clear()
        if time.monotonic() - saved > CHECKPOINT_SECONDS or done == recipe.steps:
            _save(checkpoint, learner, optimiser, done, curve)
            saved = time.monotonic()
        on_step(done)
    learner.eval()
    return curve


def _save(path: Path, learner: Learner, optimiser: torch.optim.Optimizer, step: int, curve: Curve) -> None:
    tensors = {name.replace(".", "/", 1): value for name, value in learner.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value for name, value in state.items()}
    tensors = {name: value.contiguous() for name, value in tensors.items()}
    with files.atomic(path) as draft:
        safetensors.torch.save_file(tensors, draft, {"progress": json.dumps([step, curve])})


def _restore(path: Path, learner: Learner, optimiser: torch.optim.Optimizer) -> tuple[int, Curve]:
    owners: dict[str, dict[str, torch.Tensor]] = {}
    with safe_open(path, "pt") as file:
        step, curve = json.loads(file.metadata()["progress"])
        for key in file.keys():  # noqa: SIM118 (not a dict)
            owner, name = key.split("/")
            owners.setdefault(owner, {})[name] = file.get_tensor(key)
    for name, module in learner.named_children():
        module.load_state_dict(owners.pop(name))
    # The fused optimiser needs each moment laid out in memory as its parameter is.
    for state in owners.values():
        state |= {k: v.contiguous(memory_format=torch.channels_last) for k, v in state.items() if v.ndim == 4}
    state_dict = optimiser.state_dict() | {"state": {int(index): state for index, state in owners.items()}}
    optimiser.load_state_dict(state_dict)
    return step, [tuple(point) for point in curve]
