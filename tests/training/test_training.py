import numpy as np
import pytest
import safetensors.numpy
import torch
from PIL import Image
from skimage.measure import label

import wsiseg
from tests.support import ROOT, SAMPLE, SAMPLE_TRUTH, cli, field, scores
from wsiseg import UsageError
from wsiseg.models.card import BUNDLED, Card, Decoding, find_model
from wsiseg.training import datasets
from wsiseg.training.datasets import find_training_data
from wsiseg.training.example import Example
from wsiseg.training.fine_tuning import verdict
from wsiseg.training.losses import LOSSES
from wsiseg.training.recipe import Recipe, load_recipe
from wsiseg.training.train import Trainer

RGB, TRUTH = field(384, 2)
TINY = Recipe(steps=6, batch=2, crop=32, architecture="dsredn")


def examples_in(folder, labels=TRUTH, mpp=0.5):
    for name, array in (("images", RGB), ("labels", labels.astype(np.uint16))):
        (folder / name).mkdir()
        Image.fromarray(array).save(folder / name / "a.png")
    return datasets.load(find_training_data(folder, None, mpp, TINY))


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_prefers_the_truth_and_ignores_what_is_not_labelled(name):
    truth, weight = torch.tensor([1.0, 0, 0, 1, 0]), torch.tensor([1.0, 1, 1, 1, 0])
    right, loss = 8 * truth - 4, LOSSES[name]
    assert loss(right, truth, weight) < loss(0 * right, truth, weight) < loss(-right, truth, weight)
    assert loss(right + 9 * (1 - weight), truth, weight) == loss(right, truth, weight)


@pytest.mark.parametrize("path", sorted((ROOT / "recipes").glob("*.toml")), ids=lambda path: path.stem)
def test_recipes_load_and_leave_out_the_test_set(path):
    recipe = load_recipe(path, None, None)
    assert all("test" not in source.folder for source in recipe.sources)
    if path.stem in BUNDLED:
        assert Recipe(**find_model(path.stem).card.recipe) == recipe


@pytest.mark.parametrize(
    ("labels", "mpp", "words"),
    [(0 * TRUTH, 0.5, "0 nuclei"), (TRUTH[:99], 0.5, "full size"), (TRUTH, 0.06, "pixel size"), (TRUTH, None, "--mpp")],
)
def test_unfit_data_is_refused_before_training(tmp_path, labels, mpp, words):
    with pytest.raises(UsageError, match=words):
        examples_in(tmp_path, labels, mpp)


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    def interrupt(step):
        if step == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr("wsiseg.training.loop.CHECKPOINT_SECONDS", 0)
    examples, steps, paths = examples_in(tmp_path), [], [tmp_path / f"{name}.safetensors" for name in "ab"]
    with pytest.raises(KeyboardInterrupt):
        Trainer(TINY, None, "cpu", False, interrupt).train(examples, paths[0])
    for path in paths:
        Trainer(TINY, None, "cpu", False, steps.append).train(examples, path)
    resumed, straight = map(safetensors.numpy.load_file, paths)
    assert steps[:4] == [4, 5, 6, 1] and all(np.array_equal(resumed[name], straight[name]) for name in straight)
    with pytest.raises(UsageError, match="--overwrite"):
        Trainer(TINY, None, "cpu", False, steps.append).train(examples, paths[0])


def test_cross_validation_holds_out_each_patient_once(tmp_path, monkeypatch):
    examples = [Example(f"{i}", ".", RGB[:96, :96], TRUTH[:96, :96], 0.5, f"patient {i // 2}") for i in range(6)]
    seen = []
    monkeypatch.setattr(
        Trainer, "train", lambda _, some, __: seen.append({e.group for e in some}) or find_model("compact")
    )
    folds = list(Trainer(TINY, None, "cpu", False, print).cross_validate(examples, 3, tmp_path / "m.safetensors"))
    assert list(map(len, folds)) == list(map(len, seen)) == [2, 2, 2] and not set.intersection(*seen)


def test_training_learns_and_chooses_its_threshold_and_calibration(tmp_path):
    """From scratch, with enough validation nuclei for the choices to be made."""
    held_out_rgb, held_out = (np.tile(each[::-1], (2, 2, 1)[: each.ndim]) for each in (RGB, TRUTH))
    held_out = label(held_out).astype(np.int32)
    examples = [*examples_in(tmp_path), Example("b", ".", held_out_rgb, held_out, 0.5, split="validation")]
    recipe = Recipe(steps=150, batch=4, crop=64, jitter=False, brown_share=0, artefact_share=0)
    model = Trainer(recipe, None, "cpu", False, lambda _: None).train(examples, tmp_path / "m.safetensors")
    assert held_out.max() >= 500 and model.card.decoding.calibration != Decoding().calibration
    found = wsiseg.segment(held_out_rgb, 0.5, model=model.path)
    f1 = scores(held_out, found.labels)["f1"]
    assert f1 > 0.75 and model.card.validation["."]["f1"] == pytest.approx(f1, abs=0.05)
    precision = scores(held_out, found.labels)["object_precision"]
    assert found.table["confidence"].to_numpy().mean() == pytest.approx(precision, abs=0.08)


def test_fine_tuning_shows_the_parent_and_does_not_recommend_a_child_that_is_no_better(tmp_path):
    printed = cli("train", SAMPLE, "--truth", SAMPLE_TRUTH.parent, "--from", "compact", "--steps", 4, cwd=tmp_path)
    model, parent = find_model(str(tmp_path / "model.safetensors")), find_model("compact")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.curves.png", model.name]
    assert "compact on " in printed and "keep using compact" in printed and "Use it" not in printed
    assert (model.card.licence, model.card.types) == (parent.card.licence, parent.card.types)
    assert scores(TRUTH, wsiseg.segment(RGB, 0.5, model=model.path).labels)["f1"] > 0.85


@pytest.mark.parametrize(("gain", "nuclei", "is_better"), [(0.02, 50, False), (0.02, 1000, True), (-0.02, 1000, False)])
def test_a_child_is_better_only_by_more_than_chance(gain, nuclei, is_better):
    before, after = ({".": {"aji": score, "pq": score, "nuclei": nuclei}} for score in (0.6, 0.6 + gain))
    card = Card(architecture="compact", mpp=0.5, licence="", validation=after, parent_validation=before)
    assert verdict(card, {".": 1}).is_better == is_better
