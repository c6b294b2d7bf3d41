"""Batches on the training device. Making crops is slower than a GPU, so each may be shown several ways round."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from wsiseg.training.crops import Crops

# The steps between two showings of one crop.
LAG = 12
OFFSET_Y, OFFSET_X = 1, 2

# (inputs, targets, types), as in `crops.Batch`, but with the inputs' channels first.
Tensors = tuple[Tensor, Tensor, Tensor]


class _Chunks(Dataset[Tensors]):
    def __init__(self, crops: Crops) -> None:
        self._crops = crops

    def __getitem__(self, index: int) -> Tensors:
        inputs, targets, types = map(torch.from_numpy, self._crops.batch(index))
        return inputs.permute(0, 3, 1, 2), targets, types


def plain_batch(crops: Crops, index: int, device: torch.device) -> Tensors:
    return _moved(_Chunks(crops)[index], device)


def _moved(chunk: Tensors, device: torch.device) -> Tensors:
    inputs, targets, types = (tensor.to(device, non_blocking=True) for tensor in chunk)
    return inputs, targets, types


def turned(chunk: Tensors, way: int) -> Tensors:
    """The crops flipped left to right, flipped upside down and transposed, by the three bits of `way`."""
    inputs, targets, types = chunk
    for bit, axis, offset in ((1, 3, OFFSET_X), (2, 2, OFFSET_Y)):
        if way & bit:
            inputs, targets, types = inputs.flip(axis), targets.flip(axis), types.flip(axis)
            targets[:, offset] *= -1
    if way & 4:
        first, offset_y, offset_x, rest = targets.tensor_split((OFFSET_Y, OFFSET_X, OFFSET_X + 1), 1)
        inputs, targets, types = inputs.mT, torch.cat([first, offset_x, offset_y, rest], 1).mT, types.mT
    return inputs, targets, types


def batches(crops: Crops, start: int, device: torch.device, workers: int) -> Iterator[Tensors]:
    """The batch of each step from `start` on, which depends on nothing but the step."""
    recipe = crops.recipe
    reach = (recipe.showings - 1) * LAG
    indices = range(start, recipe.steps + reach)
    loader = DataLoader(_Chunks(crops), None, sampler=indices, num_workers=workers, pin_memory=device.type == "cuda")
    recent: list[Tensors] = []
    for chunk in loader:
        recent = [*recent, _moved(chunk, device)][-reach - 1 :]
        if len(recent) > reach:
            # Times 5 takes the ways in an order in which the first few differ most.
            parts = [turned(each, 5 * showing % 8) for showing, each in enumerate(recent[::LAG])]
            inputs, targets, types = (torch.cat(tensors) for tensors in zip(*parts, strict=True))
            yield inputs.contiguous(memory_format=torch.channels_last), targets, types
