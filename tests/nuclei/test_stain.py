import numpy as np
import pytest

from wsiseg.nuclei import stain

H, E = np.array([0.65, 0.70, 0.29]), np.array([0.25, 0.85, 0.46])


def stained(h, e, strength=(1.8, 1.1)):
    rng = np.random.default_rng(0)
    share = rng.beta(0.2, 0.2, 40_000)[:, None]
    return stain.to_rgb(rng.uniform(0.5, 1, share.shape) * (share * strength[0] * h + (1 - share) * strength[1] * e))


def test_macenko_recovers_known_vectors():
    fit = stain.fit_macenko(stained(H, E))
    assert fit.fitted
    assert fit.haematoxylin == pytest.approx(H / np.linalg.norm(H), abs=0.015)
    assert fit.eosin == pytest.approx(E / np.linalg.norm(E), abs=0.015)


def test_two_stainings_of_one_tissue_become_alike():
    a, b = stained(H, E)[None], stained(np.array(stain.REFERENCE_H), np.array(stain.REFERENCE_E), (2.2, 0.8))[None]
    after = [stain.to_rgb(stain.normalised_density(x, stain.fit_macenko(x).matrix)).astype(int) for x in (a, b)]
    assert np.abs(after[0] - after[1]).mean() < 2 < 8 < np.abs(a.astype(int) - b).mean()


@pytest.mark.parametrize("value", [0, 128, 240, 255])
def test_a_flat_image_gives_a_finite_matrix(value):
    fit = stain.fit_macenko(np.full((64, 64, 3), value, np.uint8))
    assert not fit.fitted and np.isfinite(fit.matrix).all()


def test_stroma_is_not_turned_into_haematoxylin():
    rgb = stained(E + 0.03 * H, E, (0.8, 0.8))[None]
    assert (stain.normalised_density(rgb, stain.fit_macenko(rgb).matrix) @ stain.UNMIX[0]).max() < 0.35
