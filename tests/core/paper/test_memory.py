import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dmp_jax.common.config import MemoryConfig
from dmp_jax.core.paper import frechet, gates, memory


def entry(time, look, place, eviction):
    """A frame whose Frechet distance to another is the square of their difference in `look`."""
    position = gates.Position(jnp.array([[place, 0.0]]), jnp.ones(1, bool))
    statistics = (
        frechet.Gaussian(jnp.array([look]), jnp.ones((1, 1))) if eviction == "fid" else None
    )
    cell = jnp.full((1, 1, 1), time, jnp.float32)
    return memory.Bank(cell, cell, jnp.int32(time), position, statistics)


@pytest.mark.parametrize("eviction", ["fifo", "fid"])
@pytest.mark.parametrize("spacing", [1, 3])
def test_banks_follow_a_model_made_of_lists(eviction, spacing):
    config = MemoryConfig(
        gamma=0.85, short_slots=3, spacing=spacing, eviction=eviction, long_age=5, test_every=2
    )
    rng = np.random.default_rng(spacing)
    looks, places, ious = rng.random(60), 0.4 * rng.random(60), rng.uniform(0.7, 1, 60)

    @jax.jit
    def step(banks, time, annotated):
        current = entry(time, jnp.array(looks)[time], jnp.array(places)[time], eviction)
        admitted = memory.recent(config, banks.short, time, current.position).weight.ravel() > 0

        def agreement(candidate):
            return jnp.array(ious)[candidate.keys.sum().astype(int)]

        after = memory.remember(config, banks, current, lambda: current, annotated, agreement)
        return after, jnp.where(admitted, banks.short.time, -1)

    def worst(times, now):
        return (
            min(times)
            if eviction == "fifo"
            else max(times, key=lambda t: abs(looks[t] - looks[now]))
        )

    def held(times):
        return sorted(t for t in times.tolist() if t >= 0)

    banks, short, long = memory.allocate(config, entry(0, 0.0, 0.0, eviction)), [], []
    for t in range(60):
        banks, admitted = step(banks, t, t in (0, 37))
        assert held(admitted) == [
            r for r in short if abs(places[r] - places[t]) < 0.15 or r == short[-1]
        ]
        if t in (0, 37):
            short, long = [], [t]
        short = [r for r in short if (r - long[0]) % spacing == 0]
        if len(short) == 3:
            short.remove(worst(short, t))
        short.append(t)
        candidate = t - 6  # The first multiple of test_every that is at least long_age.
        if candidate > long[0] and (t - long[0]) % 2 == 0 and ious[candidate] > 0.85:
            if len(long) == 3:
                long.remove(worst(long[1:], t))
            long.append(candidate)
        assert (held(banks.short.time), held(banks.long.time)) == (short, long)
        assert held(jnp.where(banks.long.valid, banks.long.keys.ravel(), -1)) == long
    assert len(long) == 3
