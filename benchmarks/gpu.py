"""The whole command on CUDA, and its agreement with the CPU: `python -m benchmarks.gpu`."""

from benchmarks import slides
from benchmarks.measure import run
from wsiseg import open_result
from wsiseg.evaluation.scores import Overlaps
from wsiseg.geometry import Box


def main() -> None:
    slide, area = slides.build(400)
    masks = []
    for device in ("cuda", "cpu"):
        cost, _, folder = run(slide, "--device", device, output=device)
        print(f"{device}: {cost.seconds / area:.3f} s per mm² on {area:.0f} mm²")
        masks.append(open_result(folder).mask())
    cells = Box(0, 0, *masks[0].shape[::-1]).cells(4096)
    overlaps = Overlaps((masks[1][cell.within()], masks[0][cell.within()]) for cell in cells)
    print(f"Object F1 against the CPU: {overlaps.scores()['f1']:.4f}")


if __name__ == "__main__":
    main()
