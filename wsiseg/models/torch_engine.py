"""Inference in torch, on any device."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from wsiseg.errors import WsisegError
from wsiseg.models.architectures import STRIDE
from wsiseg.nuclei.stain import DENSITY_TABLE

# No network sees further than this, so pieces that overlap by it give the maps of the whole.
REACH_PX = 160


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
    def __call__(self, rgb: NDArray[np.uint8], matrix: NDArray[np.float32]) -> NDArray[np.float32]:
        pixels = torch.tensor(rgb, device=self._device)
        return self._in_pieces(pixels, torch.tensor(matrix, device=self._device)).float().numpy()

    def density(self, pixels: torch.Tensor, matrix: torch.Tensor) -> torch.Tensor:
        """The network's (1, 3, H, W) input for (H, W, 3) uint8 pixels."""
        return (self._table[pixels.int()] @ matrix.T).to(self._dtype)[None].permute(0, 3, 1, 2)

    def _in_pieces(self, pixels: torch.Tensor, matrix: torch.Tensor) -> torch.Tensor:
        """(H, W, 3) maps on the CPU. When memory runs out the window is halved, now and from then on."""
        height, width = pixels.shape[:2]
        if height * width < self._too_many_pixels:
            try:
                maps: torch.Tensor = self._network(self.density(pixels, matrix))
                return maps[0, :3].permute(1, 2, 0).contiguous().cpu()
            except torch.OutOfMemoryError:
                self._too_many_pixels = height * width
        axis, size = int(width > height), max(height, width)
        middle = size // 2 // STRIDE * STRIDE
        if middle <= REACH_PX:
            self._too_many_pixels = float("inf")
            raise WsisegError(f"{self._device} has too little free memory. Use fewer --workers, or --device cpu.")
        first = self._in_pieces(pixels.narrow(axis, 0, middle + REACH_PX), matrix)
        second = self._in_pieces(pixels.narrow(axis, middle - REACH_PX, size - middle + REACH_PX), matrix)
        return torch.cat([first.narrow(axis, 0, middle), second.narrow(axis, REACH_PX, size - middle)], axis)
