import pytest
import torch
from PIL import Image

from tests.support import SAMPLE, cli, field
from wsiseg import UsageError
from wsiseg.models.card import find_model
from wsiseg.models.storage import load_network
from wsiseg.models.torch_engine import network_input
from wsiseg.nuclei.stain import optical_density
from wsiseg.training.explain import grad_cam

RGB, TRUTH = field(96, 2)


@pytest.mark.parametrize(("model", "layer"), [("compact", "decoder.2"), ("rsnn", "decoder.3"), ("dsredn", "decoder.3")])
def test_the_last_stage_looks_at_nuclei(model, layer):
    heat = grad_cam(
        load_network(find_model(model)), network_input(torch.from_numpy(optical_density(RGB)), False), [layer]
    )[1][layer]
    assert heat[TRUTH > 0].mean() > 3 * heat[TRUTH == 0].mean()


def test_an_unknown_layer_lists_the_choices():
    with pytest.raises(UsageError, match=r"encoder\.0"):
        grad_cam(
            load_network(find_model("compact")), network_input(torch.from_numpy(optical_density(RGB)), False), ["conv9"]
        )


def test_the_command_draws_a_picture(tmp_path):
    cli("explain", SAMPLE, "--region", "1200,1200,300,300", "--layer", "encoder.0", cwd=tmp_path)
    with Image.open(tmp_path / "explain.png") as picture:
        assert picture.width > 1000
