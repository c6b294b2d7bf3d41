"""Inference in torch, on any device."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from wsiseg.errors import WsisegError
from wsiseg.models.architectures import FEATURE_PX, FEATURE_STEP, STRIDE
from wsiseg.models.engine import Maps
from wsiseg.nuclei.stain import DENSITY_TABLE, MAX_DENSITY

# No network sees further than this, so pieces that overlap by it give the maps of the whole.
REACH_PX = 192


def fold_batch_norms(network: nn.Module) -> nn.Module:
    """Merge each batch normalisation into the convolution before it, in place."""
    for block in list(network.eval().modules()):
        if (
            isinstance(block, nn.Sequential)
            and isinstance(block[0], nn.Conv2d)
            and isinstance(block[1], nn.BatchNorm2d)
        ):
            block[0] = fuse_conv_bn_eval(block[0], block[1])
            del block[1]
    return network


class TorchEngine:
    """Uploads uint8 and normalises on the device. A GPU computes in half precision."""

    def __init__(self, network: nn.Module, device: str) -> None:
        self._device = torch.device(device)
        self._dtype = torch.float32 if device == "cpu" else torch.float16
        self._network = fold_batch_norms(network).to(  # type: ignore[call-overload]
            self._device, self._dtype, memory_format=torch.channels_last
        )
        self._table = torch.from_numpy(DENSITY_TABLE).to(self._device)
        self._too_many_pixels = float("inf")

    @torch.inference_mode()
    def __call__(self, rgb: NDArray[np.uint8], matrix: NDArray[np.float32], is_ihc: bool) -> Maps:
        """When memory runs out the window is halved, now and from then on."""
        height, width = rgb.shape[:2]
        if height * width < self._too_many_pixels:
            try:
                return self._whole(rgb, matrix, is_ihc)
            except RuntimeError as error:  # Apple's GPUs have no error of their own for this.
                if not isinstance(error, torch.OutOfMemoryError) and "out of memory" not in str(error):
                    raise
                self._too_many_pixels = height * width
        axis, size = int(width > height), max(height, width)
        middle = size // 2 // STRIDE * STRIDE
        if middle <= REACH_PX:
            self._too_many_pixels = float("inf")
            raise WsisegError(f"{self._device} has too little free memory. Use fewer --workers, or --device cpu.")
        first = self(np.split(rgb, [middle + REACH_PX], axis)[0], matrix, is_ihc)
        second = self(np.split(rgb, [middle - REACH_PX], axis)[1], matrix, is_ihc)

        def joined(before: NDArray[Any], after: NDArray[Any], step: int) -> NDArray[Any]:
            kept = np.split(before, [middle // step], axis + 1)[0], np.split(after, [REACH_PX // step], axis + 1)[1]
            return np.concatenate(kept, axis + 1)

        if first.features is None or second.features is None:
            return Maps(joined(first.pixels, second.pixels, 1))
        return Maps(joined(first.pixels, second.pixels, 1), joined(first.features, second.features, FEATURE_PX))

    def _whole(self, rgb: NDArray[np.uint8], matrix: NDArray[np.float32], is_ihc: bool) -> Maps:
        pixels = torch.tensor(rgb, device=self._device)
        density = self._table[pixels.int()] @ torch.tensor(matrix.T, device=self._device)
        maps, features = self._network(network_input(density.to(self._dtype), is_ihc))
        pixel_maps = maps[0, :3].float().contiguous().cpu().numpy()
        if features is None:
            return Maps(pixel_maps)
        counts = (features[0] / FEATURE_STEP).round().clamp(max=255).to(torch.uint8)
        return Maps(pixel_maps, counts.contiguous().cpu().numpy())


def network_input(density: torch.Tensor, is_ihc: bool) -> torch.Tensor:
    """(1, 4, H, W) from (H, W, 3) normalised optical density."""
    return functional.pad(density.clamp(max=MAX_DENSITY), (0, 1), value=float(is_ihc))[None].permute(0, 3, 1, 2)
