"""Times each way of calling wsiseg, on a small input and a large one: `python -m benchmarks.interfaces`."""

import shutil
import sys
from pathlib import Path

import shapely
import tifffile

from benchmarks import slides
from benchmarks.measure import WSISEG, fresh, measure, run
from wsiseg import open_result

SAMPLE = Path("sample_data/synthetic-he.svs")
API = "import sys, tifffile, wsiseg; wsiseg.segment(tifffile.imread(sys.argv[1]), 0.25)"


def show(title: str, *command: object) -> None:
    cost = measure(*command)
    print(f"  {title}: {cost.seconds:.1f} s, {cost.peak_gb:.1f} GB", flush=True)


def main() -> None:
    show("--help", *WSISEG, "--help")
    large, area = slides.build(10)
    for slide in (SAMPLE, large):
        print(slide.name, f"({area:.1f} mm²)" * (slide == large))
        cost, summary, folder = run(slide, output="interfaces")
        print(f"  run: {cost.seconds:.1f} s, {cost.peak_gb:.1f} GB")
        # The first run's nuclei serve as the truth, and a disc as the region.
        (given := fresh("given") / "truth").mkdir(parents=True)
        tifffile.imwrite(
            given / f"{slide.stem}.tif", open_result(folder).mask()[:], tile=(512, 512), compression="zlib"
        )
        (roi := given.with_name("roi")).mkdir()
        radius = summary.width_px / 2
        (roi / f"{slide.stem}.geojson").write_text(shapely.to_geojson(shapely.Point(radius, radius).buffer(radius)))
        for options in (["--refine"], ["--roi", roi], ["--truth", given], ["--dry-run"], ["--model", "kfcm"]):
            show(f"run {' '.join(map(str, options))}", *WSISEG, "run", slide, "-o", fresh("results"), *options)
        show("evaluate", *WSISEG, "evaluate", slide, "--truth", given)
        tuning = "--from", "compact", "--steps", 100, "-o", given.with_name("tuned.safetensors")
        show("train, 100 steps", *WSISEG, "train", slide, "--truth", given, *tuning)
        show("report", *WSISEG, "report", folder.parent)
        for options in (["--to", "csv"], ["--to", "qupath", "--cell-radius", 5]):
            show(f"export {options[1]}", *WSISEG, "export", folder.parent, "-o", fresh("export"), *options)
        show("run, as IHC", *WSISEG, "run", slide, "-o", ihc := fresh("results"), "--assay", "ihc")
        show("other thresholds", *WSISEG, "run", slide, "-o", ihc, "--assay", "ihc", "--dab-thresholds", "0.1,0.3,0.5")
        typed = given.with_name("typed")
        typed.mkdir()
        shutil.copy(folder / "nuclei.geojson.zip", typed / f"{slide.stem}.geojson.zip")
        show(
            "train, types",
            *WSISEG,
            "train",
            slide,
            "--truth",
            typed,
            "--from",
            "compact",
            "-o",
            typed / "t.safetensors",
        )
        show("explain", *WSISEG, "explain", slide, "-o", given / "explain.png")
        show("wsiseg.segment", sys.executable, "-c", API, slide)


if __name__ == "__main__":
    main()
