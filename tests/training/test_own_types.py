import numpy as np
import pytest
from PIL import Image

import wsiseg
from tests.support import cli, field
from wsiseg import UsageError
from wsiseg.models.card import find_model
from wsiseg.training.datasets import find_training_data
from wsiseg.training.own_types import teach_types
from wsiseg.training.recipe import Recipe

RGB = field(768, 2)[0]


@pytest.fixture(scope="module")
def parent():
    return wsiseg.segment(RGB, 0.5).table


def write_points(folder, table, classes):
    for name in ("images", "points"):
        (folder / name).mkdir()
    Image.fromarray(RGB).save(folder / "images/a.png")
    rows = zip(table["x_px"].to_pylist(), table["y_px"].to_pylist(), classes, strict=False)
    (folder / "points/a.csv").write_text("x,y,class\n" + "".join(f"{x},{y},{name}\n" for x, y, name in rows))
    return find_training_data(folder, None, 0.5, Recipe())


def by_size(table):
    areas = table["area_um2"].to_numpy()
    return np.where(areas > np.median(areas), "Large ones", "=small")


def test_points_teach_types_and_leave_the_outlines_alone(tmp_path, parent):
    half = len(parent) // 2
    write_points(tmp_path, parent, by_size(parent)[:half])
    printed = cli("train", tmp_path, "--mpp", 0.5, "--from", "compact", cwd=tmp_path)
    child = wsiseg.segment(RGB, 0.5, model=tmp_path / "model.safetensors").table
    assert "Use it with" in printed and child["outline"].equals(parent["outline"])
    is_right = (child["cell_type"].to_numpy() == by_size(parent))[half:]
    assert is_right.mean() > 0.85
    assert abs(child["cell_type_probability"].to_numpy()[half:].mean() - is_right.mean()) < 0.1


def test_types_that_cannot_be_learnt_get_no_high_probability(tmp_path, parent):
    items = write_points(tmp_path, parent, np.random.default_rng(0).choice(["a", "A ", "b", "B"], len(parent)))
    taught = teach_types(items, find_model("compact"), Recipe(), "cpu", tmp_path / "m.safetensors")
    child = wsiseg.segment(RGB, 0.5, model=tmp_path / "m.safetensors").table
    assert len(taught.matrix) == 2 and taught.accuracy < 0.62
    assert child["cell_type_probability"].to_numpy().mean() < 0.62


def test_a_class_with_too_few_labels_is_named(tmp_path, parent):
    items = write_points(tmp_path, parent, ["rare"] * 2 + ["usual"] * 50)
    with pytest.raises(UsageError, match='"rare" has 2 labels'):
        teach_types(items, find_model("compact"), Recipe(), "cpu", tmp_path / "m.safetensors")


def test_a_model_without_features_cannot_learn_types(tmp_path, parent):
    write_points(tmp_path, parent, by_size(parent))
    assert "--from compact" in cli("train", tmp_path, "--mpp", 0.5, "--from", "dsredn", status=2, cwd=tmp_path)
