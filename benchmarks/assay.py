"""How often `--assay auto` is right on labelled fields: `python -m benchmarks.assay [--split test]`."""

from collections import defaultdict

import typer

from benchmarks.pixel_size import fields
from wsiseg.segmentation.appearance import field_appearance

IHC_SETS = ("bcdata", "shidc")


def main(split: str = "other") -> None:
    verdicts = defaultdict(list)
    for name, rgb, mpp in fields(split, each=10_000):
        verdicts[name].append(field_appearance(rgb, mpp).assay == ("ihc" if name in IHC_SETS else "he"))
    for name, own in verdicts.items():
        print(f"{name}: {sum(own)} of {len(own)}")


if __name__ == "__main__":
    typer.run(main)
