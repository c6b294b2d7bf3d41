import numpy as np
import pytest
import safetensors.numpy
import torch
from PIL import Image

import wsiseg
from tests.support import ROOT, SAMPLE, SAMPLE_TRUTH, cli, field, scores
from wsiseg import UsageError
from wsiseg.models.card import find_model
from wsiseg.training import datasets
from wsiseg.training.crops import Crops
from wsiseg.training.datasets import find_training_data
from wsiseg.training.example import Example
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
    if path.stem in ("compact", "compact-open", "dsredn", "rsnn"):
        assert find_model(path.stem).card.recipe["architecture"] == recipe.architecture


@pytest.mark.parametrize(
    ("labels", "mpp", "words"),
    [(0 * TRUTH, 0.5, "0 nuclei"), (TRUTH[:99], 0.5, "full size"), (TRUTH, 0.06, "pixel size"), (TRUTH, None, "--mpp")],
)
def test_unfit_data_is_refused_before_training(tmp_path, labels, mpp, words):
    with pytest.raises(UsageError, match=words):
        examples_in(tmp_path, labels, mpp)


@pytest.mark.parametrize("share", ["frozen_share", "faded_share"])
def test_restaining_changes_the_pixels_and_leaves_nuclei_darker_than_their_surroundings(tmp_path, share):
    plain = Recipe(jitter=False, brown_share=0, artefact_share=0, batch=16)
    examples = examples_in(tmp_path)
    (before, truth, _), (after, targets, _) = (
        Crops(examples, recipe).batch(0) for recipe in (plain, plain.model_copy(update={share: 1}))
    )
    assert np.array_equal(targets[0], truth[0]) and np.abs(after[0] - before[0]).mean() > 0.02
    assert np.isfinite(after).all() and after[targets[:, 0] == 1].mean() > 1.3 * after[targets[:, 0] == 0].mean()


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


def test_fine_tuning_on_geojson_gives_a_model_that_runs(tmp_path):
    cli("train", SAMPLE, "--truth", SAMPLE_TRUTH.parent, "--from", "compact", "--steps", 10, cwd=tmp_path)
    model = tmp_path / "model.safetensors"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.curves.png", model.name]
    assert find_model(str(model)).card.licence == find_model("compact").card.licence
    assert scores(TRUTH, wsiseg.segment(RGB, 0.5, model=model).labels)["f1"] > 0.9
