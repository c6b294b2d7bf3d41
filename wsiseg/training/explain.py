"""Grad-CAM: which parts of a region each layer relies on when the network calls pixels nuclei."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from matplotlib.figure import Figure
from numpy.typing import NDArray
from torch import nn

from wsiseg import files
from wsiseg.errors import UsageError
from wsiseg.geometry import Box
from wsiseg.models.architectures import STRIDE
from wsiseg.models.card import Model
from wsiseg.models.storage import load_network
from wsiseg.models.torch_engine import network_input
from wsiseg.nuclei.stain import normalised_density
from wsiseg.segmentation.appearance import view_at
from wsiseg.segmentation.method import Method
from wsiseg.segmentation.survey import survey
from wsiseg.settings import Settings
from wsiseg.slides.opening import open_slide
from wsiseg.slides.pixel_size import pixel_size

DEFAULT_SIDE_PX = 256
MAX_SIDE_PX = 768
CONTEXT_PX = 32

Image = NDArray[np.float32]


def layers_of(network: nn.Module) -> dict[str, nn.Module]:
    """The stages that can be explained, by name."""
    found: dict[str, nn.Module] = {}
    for name, child in network.named_children():
        found |= (
            {f"{name}.{i}": stage for i, stage in enumerate(child)}
            if isinstance(child, nn.ModuleList)
            else {name: child}
        )
    return {name: layer for name, layer in found.items() if name not in ("head", "types")}


def grad_cam(network: nn.Module, inputs: torch.Tensor, names: Sequence[str]) -> tuple[Image, dict[str, Image]]:
    """(foreground probability, a map from 0 to 1 for each layer). The target is the summed logit of the foreground."""
    layers, activations = layers_of(network), dict[str, torch.Tensor]()
    if unknown := [name for name in names if name not in layers]:
        raise UsageError(f"--layer {unknown[0]}: this model has no such layer. Choose from {', '.join(layers)}.")
    hooks = [
        layers[name].register_forward_hook(lambda _, __, out, name=name: activations.update({name: out}))
        for name in names
    ]
    logit = network(inputs)[0][0, 0]
    for hook in hooks:
        hook.remove()
    gradients = torch.autograd.grad(logit[logit > 0].sum(), [activations[name] for name in names])
    maps = {}
    for name, gradient in zip(names, gradients, strict=True):
        heat = (gradient.mean((2, 3), keepdim=True) * activations[name]).sum(1)[0].relu().detach().numpy()
        maps[name] = np.asarray(cv2.resize(heat / max(heat.max(), 1e-12), logit.shape[::-1]), np.float32)
    return logit.sigmoid().detach().numpy(), maps


def explain(
    path: Path, region: Box | None, model: Model, names: Sequence[str], settings: Settings, output: Path
) -> None:
    """Draw a level-0 region, its foreground and its layers' maps. By default, the darkest tissue and every stage."""
    network = load_network(model)
    with open_slide(path) as slide:
        size = pixel_size(slide.name, slide.mpp, settings.mpp, None)
        found = survey(slide, size, model.card, Method.of(model, settings))
        view = view_at(slide, size[0], model.card.mpp)
        if region is None:
            y, x = np.unravel_index(cv2.blur(found.thumbnail[..., 0], (64, 64)).argmin(), found.cover.shape)
            centre = np.multiply((x, y), found.plan.thumbnail_scale) / view.scale
            left, top = (
                np.minimum(centre - DEFAULT_SIDE_PX / 2, np.subtract(view.canvas[2:], DEFAULT_SIDE_PX))
                .clip(0)
                .astype(int)
                .tolist()
            )
            box = Box(left, top, left + DEFAULT_SIDE_PX, top + DEFAULT_SIDE_PX) & view.canvas
        else:
            box = region.scale(1 / view.scale[0], 1 / view.scale[1]) & view.canvas
        if box.empty or max(box.shape) > MAX_SIDE_PX:
            raise UsageError(
                f"--region: must lie on {slide.name} ({slide.canvas.right} x {slide.canvas.bottom} px), "
                f"and be at most {MAX_SIDE_PX * min(view.scale):.0f} px on a side."
            )
        window = box.grow(CONTEXT_PX).align(STRIDE)
        rgb = found.read(slide, window)
    names = names or [name for name in layers_of(network) if name.startswith(("encoder", "decoder"))]
    density = torch.from_numpy(normalised_density(rgb, found.plan.stain_matrix(rgb)))
    foreground, maps = grad_cam(network, network_input(density, not found.plan.is_he), names)
    shown = box.scale(*view.scale)
    panels = {f"x {shown.left}–{shown.right}, y {shown.top}–{shown.bottom}": None, "foreground": foreground, **maps}
    rows = -(-len(panels) // 4)
    figure = Figure((12, 3.2 * rows), layout="constrained")
    for index, (title, heat) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, 4, index, title=title, xticks=[], yticks=[])
        axes.imshow(rgb[box.within(window)])
        if heat is not None:
            axes.imshow(heat[box.within(window)], cmap="turbo", alpha=0.55, vmin=0, vmax=1)
    with files.atomic(output) as draft:
        figure.savefig(draft, dpi=120, format=output.suffix[1:].lower())
