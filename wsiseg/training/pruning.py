"""Cutting a trained `compact` down to a slimmer one, which then needs far less training than a new one would.

Channels go one at a time, always the one that the others can best stand in for, and the layers that read it are fitted
anew by least squares. That is Optimal Brain Surgeon (Hassibi and Stork, 1993), by layers and for whole channels.
"""

from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

# (the blocks whose results share their channels, the blocks that read those), in the order of their pruning.
GROUPS = (
    (["encoder.2.1.0"], ["encoder.2.1.1"]),
    (["encoder.1.1.0"], ["encoder.1.1.1"]),
    (["decoder.0", "types.context.1"], ["narrow.1", "types.merge"]),
    (["encoder.1.0", "encoder.1.1.1", "narrow.0"], ["encoder.1.1.0", "encoder.2.0", "decoder.0"]),
    (["decoder.1", "types.merge"], ["narrow.2", "types.features"]),
    (["encoder.0.1.0"], ["encoder.0.1.1"]),
    (["encoder.0.0", "encoder.0.1.1", "narrow.1"], ["encoder.0.1.0", "encoder.1.0", "decoder.1"]),
)
PLACES_ACROSS = 16
RIDGE = 1e-4

Weights = dict[str, Tensor]


@torch.no_grad()
def prune(wide: nn.Module, slim: nn.Module, batches: Iterable[Tensor]) -> None:
    """Give `slim` the weights with which it does most nearly what `wide` does on `batches`."""
    weights, wanted = dict(wide.state_dict()), slim.state_dict()
    patches = _patches(wide, [name for _, readers in GROUPS for name in readers], batches)
    for writers, names in GROUPS:
        readers = [_Reader(name, weights, patches[name]) for name in names]
        kept = list(range(len(weights[f"{writers[0]}.0.weight"])))
        while len(kept) > len(wanted[f"{writers[0]}.0.weight"]):
            cheapest = int(torch.stack([reader.costs() for reader in readers]).sum(0).argmin())
            for reader in readers:
                reader.drop(cheapest)
            del kept[cheapest]
        for reader in readers:
            weights |= reader.weights()
        prefixes = tuple(f"{name}." for name in writers)
        weights |= {name: value[kept] for name, value in weights.items() if name.startswith(prefixes) and value.ndim}
    slim.load_state_dict(weights)


def _patches(network: nn.Module, blocks: list[str], batches: Iterable[Tensor]) -> dict[str, Tensor]:
    """For each block, a sample of what its kernel lies over: (places, channels × taps)."""
    seen: dict[str, list[Tensor]] = {name: [] for name in blocks}

    def record(name: str, convolution: nn.Conv2d, inputs: tuple[Tensor]) -> None:
        step = max(inputs[0].shape[2] // PLACES_ACROSS, 1)
        columns = functional.unfold(inputs[0], convolution.kernel_size, padding=convolution.padding, stride=step)  # type: ignore[arg-type]
        seen[name].append(columns.mT.flatten(0, 1))

    for name in blocks:
        network.get_submodule(f"{name}.0").register_forward_pre_hook(partial(record, name))
    for batch in batches:
        network.eval()(batch)
    return {name: torch.cat(parts) for name, parts in seen.items()}


class _Reader:
    """A convolution, with its batch normalisation, as it loses input channels."""

    def __init__(self, name: str, weights: Weights, patches: Tensor) -> None:
        kernel = weights[f"{name}.0.weight"]
        self._name, self._size, self._taps = name, kernel.shape[2:], kernel[0, 0].numel()
        self._kernel, self._mean = kernel.flatten(1).double(), patches.mean(0).double()
        self._gain = weights[f"{name}.1.weight"] / (weights[f"{name}.1.running_var"] + 1e-5).sqrt()
        self._offset = weights[f"{name}.1.running_mean"] - self._kernel @ self._mean
        covariance = patches.T.cov().double()
        self._inverse = (covariance + RIDGE * covariance.diag().mean() * torch.eye(len(covariance))).inverse()

    def costs(self) -> Tensor:
        """For each channel, the variance of the error that dropping it would leave."""
        channels = len(self._inverse) // self._taps
        own_blocks = self._inverse.view(channels, self._taps, channels, self._taps).diagonal(0, 0, 2).permute(2, 0, 1)
        kernel = (self._kernel * self._gain[:, None]).view(-1, channels, self._taps)
        return torch.einsum("oct,cts,ocs->c", kernel, own_blocks.inverse(), kernel)

    def drop(self, channel: int) -> None:
        gone = torch.arange(len(self._inverse)) // self._taps == channel
        stand_ins = torch.linalg.solve(self._inverse[gone][:, gone], self._inverse[gone][:, ~gone])
        self._kernel = self._kernel[:, ~gone] - self._kernel[:, gone] @ stand_ins
        self._inverse = self._inverse[~gone][:, ~gone] - self._inverse[~gone][:, gone] @ stand_ins
        self._mean = self._mean[~gone]

    def weights(self) -> Weights:
        return {
            f"{self._name}.0.weight": self._kernel.float().unflatten(1, (-1, *self._size)),
            f"{self._name}.1.running_mean": (self._offset + self._kernel @ self._mean).float(),
        }
