import numpy as np
import pytest
import torch

from tests.support import field
from wsiseg.nuclei import instances
from wsiseg.training.batches import batches, plain_batch, turned
from wsiseg.training.crops import Crops
from wsiseg.training.example import Example, renumbered
from wsiseg.training.recipe import Recipe

CPU = torch.device("cpu")
PLAIN = Recipe(jitter=False, brown_share=0, artefact_share=0, batch=16)


def crops(**changes):
    rgb, labels = field(384, 2)
    return Crops(
        [Example("a", ".", rgb, renumbered(labels, np.zeros(0, int))[0], 0.5)], PLAIN.model_copy(update=changes)
    )


@pytest.mark.parametrize("share", ["frozen_share", "faded_share", "brown_share"])
def test_restaining_changes_the_pixels_and_leaves_nuclei_darker_than_their_surroundings(share):
    before, (after, targets, _) = crops().batch(0).inputs, crops(**{share: 1}).batch(0)
    density, is_ihc = after[..., :3], after[..., 3]
    assert np.abs(density[0] - before[0, ..., :3]).mean() > 0.02 and (is_ihc == (share == "brown_share")).all()
    assert np.isfinite(after).all() and density[targets[:, 0] == 1].mean() > 1.3 * density[targets[:, 0] == 0].mean()


@pytest.mark.parametrize("way", range(8))
def test_a_turned_crop_still_points_at_its_centres(way):
    def labels(targets):
        maps = np.concatenate([targets[0, :1].numpy() - 0.5, targets[0, 1:3].numpy()])
        return instances.decode(np.ascontiguousarray(maps), 0, 0)[0]

    chunk = plain_batch(crops(), 0, CPU)
    assert labels(turned(chunk, way)[1]).max() == labels(chunk[1]).max() > 5


def test_a_steps_batch_does_not_depend_on_where_training_began():
    source = crops(batch=4, showings=2, crop=32, steps=4)
    straight, resumed = list(batches(source, 0, CPU, 0)), list(batches(source, 3, CPU, 0))
    assert (
        len(straight) == 4 and len(straight[0][0]) == 4 and all(map(torch.equal, straight[3], resumed[0], strict=True))
    )
