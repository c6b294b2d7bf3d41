"""A batch of 1,000 slides of 512 px, every fiftieth of them bad: `python -m benchmarks.many_slides`."""

import tifffile

from benchmarks.measure import WSISEG, fresh, measure
from benchmarks.slides import fields
from wsiseg.results.ledger import read_ledger

COUNT = 1000


def main() -> None:
    (folder := fresh("many/slides")).mkdir(parents=True)
    results, images, expected = fresh("many/results"), fields(960)[:-1], []
    for index in range(COUNT):
        path, start = folder / f"{index:04}.svs", index // len(images) * 10
        rgb = images[index % len(images)][start : start + 512, :512]
        tifffile.imwrite(path, rgb, tile=(256, 256), compression="jpeg", description="Aperio|MPP = 0.25", metadata=None)
        if is_bad := index % 50 == 49:
            path.write_bytes(path.read_bytes()[: index * 10])
        expected.append("failed" if is_bad else "done")
    command = *WSISEG, "run", folder, "-o", results
    for title, more in (("--dry-run", ["--dry-run"]), ("First run", []), ("Again", [])):
        print(f"{title}: {measure(*command, *more, succeeds=False).seconds:.1f} s", flush=True)
    for name in ("status", "report"):
        print(f"{name}: {measure(*WSISEG, name, results).seconds:.1f} s")
    found = [row.status for row in read_ledger(results)]
    print(f"{sum(a == b for a, b in zip(found, expected, strict=True))} of {COUNT} rows are as expected.")


if __name__ == "__main__":
    main()
