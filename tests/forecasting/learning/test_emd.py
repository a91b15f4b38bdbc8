import numpy as np
import pytest

from forecasting.learning.emd import DECOMPOSERS, sift_compiled, sift_pyemd

TIME = np.arange(200)


def test_two_tones_and_a_trend_are_told_apart():
    fast, slow, trend = np.sin(TIME * 2 * np.pi / 9), 2 * np.sin(TIME * 2 * np.pi / 45), TIME / 50
    components = sift_compiled((fast + slow + trend)[None], 2, 4)[0]
    assert components[:, 40:-40] == pytest.approx(np.array([fast, slow, trend])[:, 40:-40], abs=0.3)


def test_the_compiled_sift_agrees_with_pyemd_on_random_walks():
    walks = np.random.default_rng(0).normal(size=(20, 200)).cumsum(axis=1)
    ours, theirs = sift_compiled(walks, 3, 2)[:, :, 30:-30], sift_pyemd(walks, 3, 2)[:, :, 30:-30]
    agreement = np.array(
        [[np.corrcoef(a, b)[0, 1] for a, b in zip(*pair, strict=True)] for pair in zip(ours, theirs, strict=True)]
    )
    assert agreement[:, 0].min() > 0.999
    assert np.median(agreement, axis=0).min() > 0.95


@pytest.mark.parametrize("sift", DECOMPOSERS.values())
@pytest.mark.parametrize(
    "window",
    [np.zeros(32), np.arange(32.0), np.repeat([0.0, 1], 16), np.tile([0.0, 1], 16), np.tile([0.0, 0, 1, 1], 8)],
    ids=["constant", "ramp", "step", "alternating", "plateaus"],
)
def test_the_components_sum_to_the_window(sift, window):
    assert sift(window[None], 3, 2)[0].sum(axis=0) == pytest.approx(window, abs=1e-9)


def test_the_compiled_sift_does_not_depend_on_scale():
    walk = np.random.default_rng(1).normal(size=(1, 64)).cumsum(axis=1)
    assert sift_compiled(walk * 1e-9, 3, 2) * 1e9 == pytest.approx(sift_compiled(walk, 3, 2))
