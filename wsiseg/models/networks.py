"""The networks. Each maps an input (N, 4, H, W) to maps (N, 4, H, W) and, if it types nuclei, to features.

The input is normalised optical density, and a fourth channel that is 1 on IHC: black is a nucleus there, and dirt on
H&E. The maps are the foreground logit, the offset to the nucleus's centre (y, x), and the logit of the normalised
distance to its edge, which serves only to guide training. Features are (N, FEATURES, H / 4, W / 4); their mean over a
nucleus decides its type.
"""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise, starmap

import torch
from torch import Tensor, nn
from torch.nn import functional

from wsiseg.models.architectures import FEATURES

MAPS = 4

# (maps, features)
Outputs = tuple[Tensor, Tensor | None]
# Channels: of the encoder, from a half to a sixteenth of the resolution; of the decoder, from an eighth back to a half.
type Encoded = tuple[int, int, int, int]
type Decoded = tuple[int, int, int]


def conv_block(inputs: int, outputs: int, size: int = 3, stride: int = 1, bias: bool = False) -> nn.Sequential:
    """Convolution, batch normalisation and ReLU."""
    conv = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=bias)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Residual(nn.Sequential):
    """Blocks whose result is added to their input. `inner` are the widths between them."""

    def __init__(self, width: int, inner: Iterable[int]) -> None:
        super().__init__(*starmap(conv_block, pairwise([width, *inner, width])))

    def forward(self, input: Tensor) -> Tensor:
        return torch.add(input, super().forward(input))  # type: ignore[no-untyped-call]


def doubled(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2.0)


class TypeBranch(nn.Module):
    """Looks further around than outlining needs to, as a nucleus's type shows in its neighbourhood."""

    def __init__(self, quarter: int, eighth: int, sixteenth: int) -> None:
        super().__init__()
        self.context = nn.Sequential(Residual(sixteenth, [sixteenth]), conv_block(sixteenth, eighth, size=1))
        self.merge = conv_block(eighth, quarter)
        self.features = conv_block(quarter, FEATURES, size=1)

    def forward(self, quarter: Tensor, eighth: Tensor, sixteenth: Tensor) -> Tensor:
        merged = self.merge(doubled(self.context(sixteenth)) + eighth)
        features: Tensor = self.features(doubled(merged) + quarter)
        return features


class UNet(nn.Module):
    """A small U-Net in which nothing runs at full resolution, built of operations that quantise well.

    `inner` has the widths within each stage's residual blocks. Without `is_typed` it has no features, and is not told
    the assay.
    """

    def __init__(self, encoded: Encoded, inner: Iterable[list[int]], decoded: Decoded, is_typed: bool = True) -> None:
        super().__init__()
        coarsest, *skipped = reversed(encoded)
        eighth, quarter, half = decoded
        self.stem = conv_block(4 if is_typed else 3, encoded[0], size=4, stride=2)
        self.encoder = nn.ModuleList(
            nn.Sequential(conv_block(fine, coarse, stride=2), Residual(coarse, widths))
            for (fine, coarse), widths in zip(pairwise(encoded), inner, strict=True)
        )
        narrowed = zip((coarsest, eighth, quarter), skipped, strict=True)
        self.narrow = nn.ModuleList(conv_block(coarse, fine, size=1) for coarse, fine in narrowed)
        self.decoder = nn.ModuleList(map(conv_block, skipped, decoded, strict=True))
        self.head = nn.Conv2d(half, MAPS * 4, 1)
        self.types = TypeBranch(quarter, eighth, coarsest) if is_typed else None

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
    "compact": partial(UNet, (32, 64, 96, 128), ([64], [96], [128]), (96, 64, 32)),
    "compact-slim": partial(UNet, (32, 48, 64, 128), ([32], [48], [64]), (64, 48, 32)),
    "compact-untyped": partial(UNet, (32, 64, 96, 128), ([64], [96], []), (96, 64, 32), is_typed=False),
    "precise": partial(UNet, (32, 96, 128, 192), ([96], [128, 128], [192, 192]), (128, 96, 32)),
    "rsnn": RSNN,
    "dsredn": DSREDN,
}
