"""Prints the core-seconds per mm² of a peer's untrained network alone: `python benchmarks/peers.py instanseg|hovernet`.

HoVer-Net needs an environment that has TIAToolbox.
"""

import sys
import timeit

import torch


def main() -> None:
    torch.set_num_threads(1)
    if sys.argv[1] == "instanseg":
        from instanseg.utils.models.InstanSeg_UNet import InstanSeg_UNet

        network, side, mm2 = InstanSeg_UNet(3, [[2, 2, 1]]), 512, (512 * 0.5e-3) ** 2
    else:
        from tiatoolbox.models.architecture.hovernet import HoVerNet

        # A 256 px patch yields 164 px at 0.25 µm/px.
        network, side, mm2 = HoVerNet(mode="fast"), 256, (164 * 0.25e-3) ** 2
    network = torch.nn.Module.to(network.eval(), memory_format=torch.channels_last)  # HoVerNet overrides `to`.
    tile = torch.rand(1, 3, side, side).contiguous(memory_format=torch.channels_last)
    with torch.inference_mode():
        print(min(timeit.repeat(lambda: network(tile), number=1, repeat=4)) / mm2)


if __name__ == "__main__":
    main()
