import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dmp_jax.common.config import MIN_TEMPERATURE
from dmp_jax.common.numerics import pack
from dmp_jax.core import affinity
from dmp_jax.core.affinity import Groups, Hues, References, readout
from tests.core import reference
from tests.support import unit_noise


@pytest.mark.parametrize("seed", range(8))
def test_matches_the_full_matrix_for_any_grid_and_window(seed, monkeypatch):
    monkeypatch.setattr(affinity, "_ONE_TILE", 6)
    rng = np.random.default_rng(seed)
    (height, width), slots, radius = rng.integers(1, 19, 2), rng.integers(1, 4), rng.integers(1, 7)
    query, keys = unit_noise(rng, height, width, 8), unit_noise(rng, slots, height, width, 8)
    values = rng.random((slots, height, width, 3), np.float32)
    weight = rng.choice([0, 0.5, 1], (slots, height, width)).astype(np.float32)
    ids = rng.integers(2, size=(height, width)), rng.integers(2, size=weight.shape)
    groups = Groups(*ids, rng.random(weight.shape, np.float32)) if seed % 2 else None
    window, rivalry = (int(radius), 0.1), 0.4 * (seed % 3)
    toll = rng.random(slots, np.float32) if seed % 4 < 2 else None
    hues = Hues(*(3 * rng.random((*x.shape[:-1], 2), np.float32) for x in (query, keys)))
    hues = hues if seed > 2 else None
    votes = jax.jit(lambda *x: readout(x[0], References(*x[1:]), *window, groups, rivalry, hues))(
        query, keys, values, weight, toll
    )
    cases = [(votes, weight, None)]
    if groups:
        cases.append((votes.grouped, weight * groups.weight, ids))
    for got, shares, only in cases:
        top, bottom = reference.readout(
            query, keys, values, shares, *window, only, rivalry, toll, hues
        )
        np.testing.assert_allclose(got.mass, bottom, rtol=1e-4)
        np.testing.assert_allclose(got.mean(), top / np.maximum(bottom, 1e-300), atol=1e-5)


@pytest.mark.parametrize("budget", [2**28, 10**5])
def test_the_accelerator_path_gives_the_same(budget, monkeypatch):
    monkeypatch.setattr(affinity, "_ACCELERATOR_BYTES", budget)
    monkeypatch.setattr(affinity, "_ONE_TILE", 0)
    rng = np.random.default_rng(0)
    query, keys, values = (
        unit_noise(rng, 9, 11, 8),
        unit_noise(rng, 2, 9, 11, 8),
        rng.random((2, 9, 11, 2)),
    )
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *x, cpu, default: default(*x))
    votes = jax.jit(lambda: readout(query, References(keys, values, np.ones((2, 1, 1))), 2, 0.1))()
    top, bottom = reference.readout(query, keys, values, 1, 2, 0.1)
    np.testing.assert_allclose(votes.mean(), top / bottom, atol=1e-5)


@pytest.mark.parametrize("similarity", [1, 0.05])
def test_the_lowest_temperature_neither_overflows_nor_vanishes(similarity):
    keys = jnp.ones((64, 12, 12, 4)) / 2
    references = References(pack(keys, "bfloat16"), keys[..., :1] * 0.6, jnp.ones((64, 1, 1)))
    votes = jax.jit(lambda q: readout(q, references, 12, MIN_TEMPERATURE))(similarity * keys[0])
    np.testing.assert_allclose(votes.mean(), 0.3, rtol=1e-4)


def test_memory_is_far_below_a_frame_by_frame_matrix():
    def array(*shape):
        return jax.ShapeDtypeStruct(shape, jnp.float32)

    references = References(array(1, 120, 160, 16), array(1, 120, 160, 2), array(1, 1, 1))
    read = jax.jit(lambda q, r: readout(q, r, 12, 0.05))
    used = (
        read.lower(array(120, 160, 16), references).compile().memory_analysis().temp_size_in_bytes
    )
    assert used < 4 * (120 * 160) ** 2 / 20


@pytest.mark.parametrize(
    ("grid", "radius", "channels"),
    [((60, 107), 12, 128), ((120, 214), 24, 128), ((120, 214), 36, 576), ((270, 480), 24, 128)],
    ids=str,
)
def test_an_accelerator_needs_under_a_gigabyte(grid, radius, channels, monkeypatch):
    """Its path is compiled for the CPU, whose buffers are of the same shapes."""
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *x, cpu, default: default(*x))
    shapes = (*grid, channels), (5, *grid, channels), (5, *grid, 10), (5, 1, 1)
    query, *references = (jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes)
    read = jax.jit(lambda q, r: readout(q, References(*r), radius, 0.02))
    assert read.lower(query, references).compile().memory_analysis().temp_size_in_bytes < 1e9
