"""The networks. Each maps an input (N, 4, H, W) to maps (N, 4, H, W) and, if it types nuclei, to features.

The input is normalised optical density, and a fourth channel that is 1 on IHC: black is a nucleus there, and dirt on
H&E. The maps are the foreground logit, the offset to the nucleus's centre (y, x), and the logit of the normalised
distance to its edge, which serves only to guide training. Features are (N, FEATURES, H / 4, W / 4); their mean over a
nucleus decides its type.
"""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from wsiseg.models.architectures import FEATURES

MAPS = 4

# (maps, features)
Outputs = tuple[Tensor, Tensor | None]
# The channels at a half to a sixteenth of the resolution, and the blocks at the last three of those.
type Widths = tuple[int, int, int, int]
type Depths = tuple[int, int, int]


def conv_block(inputs: int, outputs: int, size: int = 3, stride: int = 1, bias: bool = False) -> nn.Sequential:
    """Convolution, batch normalisation and ReLU."""
    conv = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=bias)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Residual(nn.Sequential):
    """Blocks whose result is added to their input."""

    def __init__(self, width: int, blocks: int) -> None:
        super().__init__(*(conv_block(width, width) for _ in range(blocks)))

    def forward(self, input: Tensor) -> Tensor:
        return torch.add(input, super().forward(input))  # type: ignore[no-untyped-call]


def doubled(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2.0)


class TypeBranch(nn.Module):
    """Looks further around than outlining needs to, as a nucleus's type shows in its neighbourhood."""

    def __init__(self, quarter: int, eighth: int, sixteenth: int) -> None:
        super().__init__()
        self.context = nn.Sequential(Residual(sixteenth, 2), conv_block(sixteenth, eighth, size=1))
        self.merge = conv_block(eighth, quarter)
        self.features = conv_block(quarter, FEATURES, size=1)

    def forward(self, quarter: Tensor, eighth: Tensor, sixteenth: Tensor) -> Tensor:
        merged = self.merge(doubled(self.context(sixteenth)) + eighth)
        features: Tensor = self.features(doubled(merged) + quarter)
        return features


class UNet(nn.Module):
    """A U-Net in which nothing runs at full resolution, built of operations that quantise well.

    `stem` and the three `stages` each halve the resolution, and give `widths` channels. Without `is_typed` it has no
    features, and is not told the assay.
    """

    def __init__(
        self, stem: nn.Module, stages: Iterable[nn.Module], widths: Widths, head_width: int, is_typed: bool = True
    ) -> None:
        super().__init__()
        half, quarter, eighth, _ = widths
        self.stem, self.encoder = stem, nn.ModuleList(stages)
        self.narrow = nn.ModuleList(conv_block(coarse, fine, size=1) for coarse, fine in pairwise(reversed(widths)))
        self.decoder = nn.ModuleList(map(conv_block, (eighth, quarter, half), (eighth, quarter, head_width)))
        self.head = nn.Conv2d(head_width, MAPS * 4, 1)
        self.types = TypeBranch(*widths[1:]) if is_typed else None

    def forward(self, x: Tensor) -> Outputs:
        encoded = [self.stem(x if self.types else x[:, :3])]
        for stage in self.encoder:
            encoded.append(stage(encoded[-1]))
        decoded = [encoded.pop()]
        for narrow, stage in zip(self.narrow, self.decoder, strict=True):
            decoded.append(stage(doubled(narrow(decoded[-1])) + encoded.pop()))
        sixteenth, eighth, quarter, half = decoded
        maps = functional.pixel_shuffle(self.head(half), 2)
        return maps, self.types(quarter, eighth, sixteenth) if self.types else None


def small_unet(widths: Widths, depths: Depths, head_width: int, is_typed: bool = True) -> UNet:
    stages = [
        nn.Sequential(conv_block(fine, coarse, stride=2), Residual(coarse, depth))
        for (fine, coarse), depth in zip(pairwise(widths), depths, strict=True)
    ]
    stem = conv_block(4 if is_typed else 3, widths[0], size=4, stride=2)
    return UNet(stem, stages, widths, head_width, is_typed)


class ResNetBlock(nn.Module):
    """The basic block of He et al., CVPR 2016. One that widens also halves the resolution."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.first, self.second = conv_block(inputs, outputs, stride=stride), conv_block(outputs, outputs)[:-1]
        self.shortcut = conv_block(inputs, outputs, 1, stride)[:-1] if stride > 1 else None
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.relu(self.second(self.first(x)) + (self.shortcut(x) if self.shortcut else x))
        return result


class Pool(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return functional.max_pool2d(x, 2)


def resnet_unet(depths: Depths) -> UNet:
    """Its encoder is a ResNet without the last stage, so that it can start from one that has seen ImageNet."""
    widths = (64, 64, 128, 256)
    stages = [
        nn.Sequential(ResNetBlock(fine, coarse), *(ResNetBlock(coarse, coarse) for _ in range(depth - 1)))
        for (fine, coarse), depth in zip(pairwise(widths), depths, strict=True)
    ]
    stages[0].insert(0, Pool())
    return UNet(conv_block(4, widths[0], size=6, stride=2), stages, widths, head_width=32)


class RSNN(nn.Module):
    """R-SNN, layer for layer from table 2 of its paper. `paper_head` gives the paper's two-class output."""

    def __init__(self, paper_head: bool = False) -> None:
        super().__init__()
        stages = ((3, 64, 2), (64, 128, 2), (128, 256, 3), (256, 512, 3))

        def same_width(width: int, count: int) -> nn.Sequential:
            return nn.Sequential(*(conv_block(width, width, bias=True) for _ in range(count)))

        self.widen = nn.ModuleList(conv_block(narrow, wide, bias=True) for narrow, wide, _ in stages)
        self.encoder = nn.ModuleList(same_width(wide, depth - 1) for _, wide, depth in stages)
        self.decoder = nn.ModuleList(same_width(wide, depth - 1) for _, wide, depth in reversed(stages))
        self.narrow = nn.ModuleList(conv_block(wide, narrow, bias=True) for narrow, wide, _ in stages[:0:-1])
        self.head = conv_block(64, 2, bias=True) if paper_head else nn.Conv2d(64, MAPS, 3, padding=1)

    def forward(self, x: Tensor) -> Outputs:
        x, skips = x[:, :3], []
        for widen, stage in zip(self.widen, self.encoder, strict=True):
            residual = widen(x)
            x, indices = functional.max_pool2d(stage(residual), 2, return_indices=True)
            skips.append((residual, indices))
        for stage, narrow in zip(self.decoder, [*self.narrow, self.head], strict=True):
            residual, indices = skips.pop()
            x = narrow(stage(functional.max_unpool2d(x, indices, (2, 2), output_size=residual.shape[2:])) + residual)
        return x, None


class TwoPaths(nn.Module):
    """DSREDN's block: a run of 3 x 3 convolutions, added to a single one in parallel."""

    def __init__(self, inputs: int, outputs: int, depth: int, side_size: int) -> None:
        super().__init__()
        self.main = nn.Sequential(*(conv_block(outputs if i else inputs, outputs) for i in range(depth)))
        self.side = conv_block(inputs, outputs, side_size)

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(self.main(x), self.side(x))


class DSREDN(nn.Module):
    """A reconstruction of DSREDN from its paper's text: five stages of widths 16 to 256."""

    def __init__(self) -> None:
        super().__init__()
        widths = (16, 32, 64, 128, 256)
        self.encoder = nn.ModuleList(TwoPaths(a, b, 3, 3) for a, b in zip((3, *widths), widths, strict=False))
        self.decoder = nn.ModuleList(TwoPaths(3 * width, width, 2, 3) for width in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], MAPS, 1)

    def forward(self, x: Tensor) -> Outputs:
        skips: list[Tensor] = []
        for stage in self.encoder:
            skips.append(stage(functional.max_pool2d(skips[-1], 2) if skips else x[:, :3]))
        x = skips.pop()
        for stage in self.decoder:
            x = stage(torch.cat([doubled(x), skips.pop()], 1))
        return self.head(x), None


NETWORKS: dict[str, Callable[[], nn.Module]] = {
    "compact": partial(small_unet, (32, 64, 96, 128), (2, 2, 2), 32),
    "compact-untyped": partial(small_unet, (32, 64, 96, 128), (2, 2, 1), 32, is_typed=False),
    "precise": partial(small_unet, (32, 96, 128, 192), (2, 3, 3), 32),
    "compact-slim": partial(small_unet, (16, 48, 64, 128), (1, 2, 2), 16),
    "precise-resnet": partial(resnet_unet, (2, 2, 2)),
    "rsnn": RSNN,
    "dsredn": DSREDN,
}
