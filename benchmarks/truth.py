"""Time and memory of scoring a whole slide, with its own nuclei as the truth in each form."""

import argparse

import pyarrow.csv

from benchmarks.measure import WSISEG, fresh, measure, run
from benchmarks.slides import build
from wsiseg.results.summary import GEOJSON, MASK, TABLE
from wsiseg.results.table import open_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mm2", type=float, nargs="?", default=400)
    slide, _ = build(parser.parse_args().mm2)
    _, summary, folder = run(slide)
    print(f"| Truth of {summary.nuclei:,} nuclei | Seconds | Peak GB |\n|---|---|---|")
    for form, suffix, own in (("Points", ".csv", None), ("Mask", ".zarr", MASK), ("GeoJSON", ".geojson.zip", GEOJSON)):
        truth = fresh("truth") / f"{slide.stem}{suffix}"
        truth.parent.mkdir()
        if own:
            truth.symlink_to((folder / own).resolve())
        else:
            pyarrow.csv.write_csv(open_table(folder / TABLE).read(["x_px", "y_px", "cell_type"]), truth)
        cost = measure(*WSISEG, "run", slide, "-o", folder.parent, "--truth", truth.parent)
        print(f"| {form} | {cost.seconds:.0f} | {cost.peak_gb:.2f} |", flush=True)


if __name__ == "__main__":
    main()
