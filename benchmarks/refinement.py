"""How much Dice refinement wins back on harmed true masks: `python -m benchmarks.refinement`."""

import cv2
import numpy as np
from scipy import ndimage
from skimage.segmentation import expand_labels

from benchmarks.labelled import at_20x, validation
from wsiseg.evaluation.scores import Overlaps
from wsiseg.nuclei import stain
from wsiseg.nuclei.instances import Instances
from wsiseg.nuclei.refine import BARELY, refine

HARMS = {
    "shrunk": lambda labels: labels * ndimage.binary_erosion(labels > 0),
    "swollen": lambda labels: expand_labels(labels, 2),
    "holed": lambda labels: labels * (cv2.distanceTransform((labels > 0).view(np.uint8), cv2.DIST_L2, 5) < 3.5),
}


def refine_mask(labels: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """A mask has no log-odds, so its edges are given as barely held."""
    given = Instances(labels, np.where(labels > 0, BARELY, -BARELY).astype(np.float32), np.ones(labels.max() + 1))
    return refine(given, rgb, stain.fit_macenko(rgb).matrix, 0.5).labels


def main() -> None:
    examples = [at_20x(example) for example in validation("monuseg-train")]
    for name, harm in HARMS.items():
        dice = []
        for example in examples:
            harmed = harm(example.labels)
            refined = refine_mask(harmed, example.rgb)
            dice.append([Overlaps([(example.labels, each)]).scores()["dice"] for each in (harmed, refined)])
        before, after = np.mean(dice, 0)
        print(f"{name}: Dice {before:.3f} to {after:.3f}, which is {(after - before) / (1 - before):.1%} of the loss")


if __name__ == "__main__":
    main()
