import csv
from dataclasses import dataclass
import cv2, numpy as np
@dataclass(frozen=True)
class Example:
    name: str
    source: str
    rgb: np.ndarray
    labels: np.ndarray
    mpp: float
def load(root, recipe, split):
    return [Example(r['image'], s.folder, cv2.imread(f"{root}/{s.folder}/{r['image']}", cv2.IMREAD_COLOR_RGB), cv2.imread(f"{root}/{s.folder}/{r['labels']}", -1).astype(np.int32), float(r['mpp'])) for s in recipe.sources for r in csv.DictReader(open(f"{root}/{s.folder}/index.csv")) if r['split']==split]
