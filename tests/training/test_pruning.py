import numpy as np
import pytest

import wsiseg
from tests.support import field, scores
from wsiseg import UsageError
from wsiseg.models.architectures import STANDARD_TYPES
from wsiseg.training.example import Example, Marks
from wsiseg.training.recipe import Recipe
from wsiseg.training.train import Trainer

RGB, TRUTH = field(384, 2)


def pruned(name, folder):
    """After one step that changes nothing."""
    marks = Marks(np.zeros((2, 2)), np.array(STANDARD_TYPES[:2], object), np.unique(TRUTH)[1:3])
    examples = [Example(split, ".", RGB, TRUTH, 0.5, split=split, marks=marks) for split in ("train", "validation")]
    recipe = Recipe(architecture="compact-slim", pruned_from=name, steps=1, learning_rate=1e-9, crop=64)
    return Trainer(recipe, None, "cpu", False, lambda _: None).train(examples, folder / "slim.safetensors")


def test_a_pruned_network_finds_its_parents_nuclei_without_training(tmp_path):
    slim, wide = (
        wsiseg.segment(RGB, 0.5, model=each) for each in (pruned("compact-open", tmp_path).path, "compact-open")
    )
    assert scores(wide.labels, slim.labels)["f1"] > 0.9


@pytest.mark.parametrize("name", ["precise", "dsredn", "kfcm"])
def test_only_a_wide_compact_is_pruned(name, tmp_path):
    with pytest.raises(UsageError, match="architecture compact"):
        pruned(name, tmp_path)
