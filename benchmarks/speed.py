"""The whole `wsiseg run` beside InstanSeg's network: `python -m benchmarks.speed [-- OPTIONS FOR RUN]`.

For biopsies, add `--shape needles --mm2 14`; `--shape tma` and `--shape fat` take any area.
"""

import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import slides
from benchmarks.measure import run
from wsiseg.cluster.resources import cores


def main(
    options: Annotated[list[str] | None, typer.Argument()] = None,
    mm2: float = 50,
    mpp: float = 0.25,
    codec: str = "jpeg",
    tissue_share: float = 1,
    shape: slides.Shape = "square",
    peer: bool = True,
) -> None:
    slide, area = slides.build(mm2, mpp, codec, tissue_share, shape)
    cost, summary, folder = run(slide, *options or [])
    ours = cost.seconds * cores() / area
    megabytes = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6
    print(f"{area:.1f} mm², {summary.nuclei:,} nuclei, {cost.seconds:.1f} s on {cores()} cores: {ours:.3f} core-s/mm²")
    print(f"Peak memory {cost.peak_gb:.2f} GB; results {megabytes:.0f} MB", end="; ")
    print(f"report {(folder / 'report.html').stat().st_size / 1e6:.1f} MB")
    stages = summary.seconds | {"start-up, scheduling and idle": cost.seconds * cores() - sum(summary.seconds.values())}
    print("Core-s/mm² by stage:", ", ".join(f"{stage} {seconds / area:.3f}" for stage, seconds in stages.items()))
    if peer:
        theirs = float(subprocess.check_output([sys.executable, Path(__file__).with_name("peers.py"), "instanseg"]))
        print(f"InstanSeg's network alone: {theirs:.1f} core-s/mm². Speed ratio: {theirs / ours:.1f}")


if __name__ == "__main__":
    typer.run(main)
