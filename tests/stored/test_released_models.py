"""`compact-open-0.2.safetensors` is a model file of format 1, as wsiseg 0.2.0 bundled it. Its terms are CC BY 4.0."""

from pathlib import Path

import numpy as np
import pytest

import wsiseg
from tests.support import SAMPLE, SAMPLE_TRUTH, cli, field
from wsiseg.models.card import find_model
from wsiseg.models.decoding import decode
from wsiseg.models.inference import engine_for
from wsiseg.training import checkpoints
from wsiseg.training.example import Example, renumbered
from wsiseg.training.recipe import Recipe
from wsiseg.training.train import Trainer

MODEL = Path(__file__).with_name("compact-open-0.2.safetensors")
RGB, TRUTH = field(384, 2)


def test_its_nuclei_are_those_that_0_2_decoded():
    model = find_model(str(MODEL))
    found = decode(engine_for(model, "cpu", 1)(RGB, np.eye(3, dtype=np.float32), False), model.card)
    assert (found.labels.max(), np.count_nonzero(found.labels)) == pytest.approx((261, 27113), rel=1e-3)
    assert found.confidence[1:].sum() == pytest.approx(252.4356, rel=1e-3)


def test_it_runs_without_types_and_can_be_listed_explained_and_fine_tuned(tmp_path):
    table = wsiseg.segment(RGB, 0.5, model=MODEL).table
    assert table["cell_type"].null_count == len(table) > 200
    assert "types: none" in cli("models", MODEL)
    cli("explain", SAMPLE, "--model", MODEL, "--layer", "encoder.0", cwd=tmp_path)
    cli("train", SAMPLE, "--truth", SAMPLE_TRUTH.parent, "--from", MODEL, "--steps", 2, cwd=tmp_path)
    assert len(wsiseg.segment(RGB, 0.5, model=tmp_path / "model.safetensors").table) == pytest.approx(len(table), abs=9)


def test_a_training_checkpoint_of_0_2_carries_on(tmp_path, monkeypatch):
    def interrupt(step):
        if step == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr("wsiseg.training.loop.CHECKPOINT_SECONDS", 0)
    examples, steps = [Example("a", ".", RGB, renumbered(TRUTH, np.zeros(0, int))[0], 0.5)], []
    recipe, output = Recipe(steps=6, batch=2, crop=32), tmp_path / "m.safetensors"
    # An untyped network's state is laid out as it was then, and this is the identity that 0.2.0 gave the run.
    with pytest.raises(KeyboardInterrupt):
        untyped = recipe.model_copy(update={"architecture": "compact-untyped"})
        Trainer(untyped, None, "cpu", False, interrupt).train(examples, output)
    (checkpoints.folder_of(output) / checkpoints.IDENTITY).write_text("2a9074c43e1b32ea6eebecb76a80fd2f")
    model = Trainer(recipe, None, "cpu", False, steps.append).train(examples, output)
    assert steps == [4, 5, 6] and model.card.architecture == "compact-untyped"
