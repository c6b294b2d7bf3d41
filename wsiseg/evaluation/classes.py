"""Which of a model's cell types a user's class means."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wsiseg.slides.annotations import class_parts

# Other names for the whole of each usual type.
SYNONYMS = {
    "epithelial": ("epithelium", "tumor", "tumour"),
    "immune": ("inflammatory", "inflammation", "leukocyte", "leucocyte"),
    "stromal": ("stroma", "connective", "connective tissue", "soft tissue", "spindle", "spindle-shaped"),
    "other": ("miscellaneous", "misc"),
}
# Finer classes, from the public sets and as pathologists type them.
MEMBERS = {
    "epithelial": (
        "carcinoma", "cancer", "neoplastic", "malignant", "dysplastic", "non-neoplastic epithelial",
        "healthy epithelial", "normal epithelial", "benign epithelial", "malignant epithelial", "tumor epithelial",
    ),
    "immune": (
        "lymphocyte", "lymphoid", "TIL", "sTIL", "plasma", "macrophage", "histiocyte", "neutrophil", "eosinophil",
        "granulocyte", "mast",
    ),
    "stromal": ("fibroblast", "myofibroblast", "muscle", "smooth muscle", "endothelial", "endothelium", "adipocyte"),
    "other": ("dead", "apoptotic", "necrotic", "necrosis"),
}  # fmt: skip
FILLERS = ("cell", "cells", "nucleus", "nuclei")


def type_of(name: str, types: Sequence[str]) -> str | None:
    """The type that a class means, or None. The types' own names come first, in any letter case, then synonyms.

    A derived class, such as "Tumor: Positive", is tried whole and then part by part.
    """
    own = {": ".join(class_parts(each)): each for each in types}
    parts = class_parts(name)
    for candidate in [": ".join(parts[:count]) for count in range(len(parts), 0, -1)] + parts:
        if candidate in own:
            return own[candidate]
    # A user's type "Tumor" takes "carcinoma", but their "lymphocyte" must not take "macrophage".
    for part in parts:
        usual = _usual(part)
        for meanings in ([part], [usual, *SYNONYMS[usual]] if usual else []):
            fitting = [each for each in types if _words(each) and _words(each) in map(_words, meanings)]
            if len(fitting) == 1:
                return fitting[0]
    return None


def type_indices(classes: NDArray[np.object_], types: Sequence[str]) -> NDArray[np.int64]:
    """Each class's place in `types`, or -1."""
    meant = {name: type_of(name, types) for name in set(classes)}
    places = {name: -1 if each is None else types.index(each) for name, each in meant.items()}
    return np.fromiter(map(places.__getitem__, classes), np.int64, len(classes))


def _words(name: str) -> str:
    """In lower case and the singular, with no hyphens and no word for a cell."""
    words = re.split(r"[\s_]+|-(?=\w)", name.strip().casefold())
    return " ".join(word.removesuffix("s") for word in words if word not in FILLERS)


def _usual(part: str) -> str | None:
    """Of alternatives, such as "tumor/epithelial", all that are known must agree."""
    alternatives = set(map(_words, part.split("/")))
    meant = [usual for usual in SYNONYMS if alternatives & set(map(_words, (usual, *SYNONYMS[usual], *MEMBERS[usual])))]
    return meant[0] if len(meant) == 1 else None
