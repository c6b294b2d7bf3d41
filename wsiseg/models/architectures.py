"""What each kind of model needs and costs."""

from dataclasses import dataclass
from typing import Literal

# What follows a hyphen names a variant. A recipe for fine-tuning may leave it out.
Architecture = Literal["compact", "compact-slim", "compact-untyped", "precise", "rsnn", "dsredn"]
# Every window starts and ends on a multiple of this, which is the coarsest stride of any network.
STRIDE = 16
TYPED = ("compact", "compact-slim", "precise")
STANDARD_TYPES = ("epithelial", "immune", "stromal", "other")
# A typed network gives this many features for each square of so many pixels, as bytes that count steps of this size.
FEATURES = 64
FEATURE_PX = 4
FEATURE_STEP = 8 / 255


@dataclass(frozen=True)
class Needs:
    """Sizes are in the model's pixels. The halo covers a 50 µm nucleus centred on a seam at 0.5 µm/px, with context.

    `worker_gb` is one worker's peak at that tile size. `core_seconds_per_mm2` is the whole job's cost on dense
    tissue, roughly, on a processor with VNNI.
    """

    tile_size: int
    halo: int
    worker_gb: float
    core_seconds_per_mm2: float


ARCHITECTURES = {
    "compact-slim": Needs(tile_size=2048, halo=64, worker_gb=1.25, core_seconds_per_mm2=0.6),
    "compact": Needs(tile_size=2048, halo=80, worker_gb=1.25, core_seconds_per_mm2=0.65),
    "compact-untyped": Needs(tile_size=2048, halo=80, worker_gb=1.25, core_seconds_per_mm2=0.65),
    "precise": Needs(tile_size=1792, halo=80, worker_gb=1.25, core_seconds_per_mm2=1.8),
    "dsredn": Needs(tile_size=1024, halo=96, worker_gb=2, core_seconds_per_mm2=2.5),
    "rsnn": Needs(tile_size=768, halo=96, worker_gb=2, core_seconds_per_mm2=10.0),
    "kfcm": Needs(tile_size=1024, halo=80, worker_gb=0.75, core_seconds_per_mm2=2.0),
}
