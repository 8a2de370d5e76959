import dataclasses
import functools

import jax
import numpy as np
import pytest

from dmp_jax.common.numerics import unit
from dmp_jax.core.colour import to_lab
from dmp_jax.core.paper import propagation
from dmp_jax.tracking.networks import TracedConfig
from tests.support import iou, scene, unit_noise

PAPER = TracedConfig(
    decoder="none", radius=4, temperature=0.05, region_size=2, short_slots=3, long_age=2,
    test_every=1, gamma=0.5, beta=0.3, dtype="float32",
)  # fmt: skip


@jax.jit
def track(config, frames, prompts):
    """Tracks on each cell's own Lab pixels, which need no encoder."""

    def step(state, inputs):
        cells = to_lab(inputs[0][1::4, 1::4]).reshape(12, 2, 21, 2, 3).swapaxes(1, 2)
        features = unit(
            jax.numpy.pad(cells.reshape(12, 21, 12), ((0, 0), (0, 0), (0, 1)), constant_values=1)
        )
        return propagation.advance(config, state, features, *inputs)

    return jax.lax.scan(step, propagation.empty_state(config, (12, 21, 13), 2), (frames, prompts))[
        1
    ]


@functools.cache
def run(**changes):
    frames, truth = (x[:, :, :168] for x in scene(14, 96))
    prompts = truth * (np.arange(14) == 0)[:, None, None].astype(np.uint8)
    return track(dataclasses.replace(PAPER, **changes), frames, prompts), truth


def test_the_paper_s_method_follows_both_objects():
    output, truth = run()
    np.testing.assert_array_equal(output.mask[0], truth[0])
    assert min(iou(output.mask[-1] == k, truth[-1] == k) for k in (1, 2)) > 0.5


@pytest.mark.parametrize(
    "change",
    [
        {"short_term": False},
        {"long_term": False},
        {"forward_prediction": False},
        {"backward_prediction": False},
        {"fusion": False},
        {"eviction": "fifo"},
        {"beta": 0.0},
        {"gamma": 1.0},
        {"toll": 0.0, "anchor_weight": 1.0},
        {"rivalry": 0.0},
        {"chroma_toll": 0.0},
        {"foreground_gain": 1.0},
    ],
    ids=str,
)
def test_each_switch_changes_the_masks(change):
    assert (run(**change)[0].mask != run()[0].mask).any()


def test_the_features_peak_passes_other_frames_than_the_centroids_do():
    assert (run(position="peak", beta=0.02)[0].mask != run(beta=0.02)[0].mask).any()


def test_beta_and_gamma_do_not_recompile():
    run()
    before = track._cache_size()
    run(beta=0.07, gamma=0.9)
    assert track._cache_size() == before


def test_correcting_one_object_keeps_what_was_drawn_of_the_other():
    advance = jax.jit(propagation.advance)
    rgb, drawn, fix = np.zeros((32, 64, 3), np.uint8), *np.zeros((2, 32, 64), np.uint8)
    drawn[:16, :16], drawn[16:, 48:], fix[:16, 24:40] = 1, 2, 1
    first, second = unit_noise(np.random.default_rng(0), 2, 4, 8, 16)
    state, _ = advance(PAPER, propagation.empty_state(PAPER, first.shape, 2), first, rgb, drawn)
    state, _ = advance(PAPER, state, second, rgb, fix)
    keys, values, *_ = state.memory.long.entry(0)
    labels = np.asarray(values[..., propagation.CHROMA :].argmax(-1))
    np.testing.assert_array_equal(labels == 2, drawn[::8, ::8] == 2)
    np.testing.assert_array_equal(keys[labels == 2], first[labels == 2])
    np.testing.assert_array_equal(keys[:2, 3:5], second[:2, 3:5])
    assert (labels[:2, 3:5] == 1).all()
