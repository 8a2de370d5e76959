"""A target and a decoy whose first and last places say nothing about which went where.

Two starts and two ends are chosen so that both ways of joining them are likely paths. A coin then
decides which way is shown. The four places are fixed before the coin is thrown, so they, the
markers, and the first and last frames are independent of the label.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from pathtracker_jax.stimuli.paths import EXTENT

_POOL = 96  # Paths to choose the four from. With more, they need less bending.
_APART = 4.0  # The least gap, in pixels, between the two starts and between the two ends.
_UNFIT = 1e6


def pair(path: Callable[[Array], Float[Array, "T 2"]], key: Array) -> Float[Array, "2 T 2"]:
    """The target's path and the decoy's: draws of `path`, bent a little to meet their ends."""
    pool_key, coin_key = jax.random.split(key)
    pool = jax.vmap(path)(jax.random.split(pool_key, _POOL))
    starts, ends = pool[:, 0], pool[:, -1]
    start_gaps, end_gaps = (
        (x[:, None] - x) ** 2 + (y[:, None] - y) ** 2 for x, y in (starts.T, ends.T)
    )
    # With path 0 and a partner b, c runs from the start of 0 to the end of b, and d the other way.
    used = _UNFIT * jnp.eye(_POOL).at[:, 0].set(1)
    onward, back = start_gaps[0] + end_gaps + used, start_gaps + end_gaps[0] + used
    crowded = jnp.minimum(start_gaps[0], end_gaps[0]) < _APART**2
    b = (onward.min(1) + back.min(1) + _UNFIT * crowded).at[0].set(jnp.inf).argmin()
    c, d = onward[b].argmin(), back[b].argmin()

    first = jnp.stack([starts[0] + starts[c], starts[b] + starts[d]]) / 2
    last = jnp.stack([ends[0] + ends[d], ends[b] + ends[c]]) / 2
    crossed = jax.random.bernoulli(coin_key)
    shown = pool[jnp.where(crossed, jnp.array([c, d]), jnp.array([0, b]))]
    last = jnp.where(crossed, last[::-1], last)
    along = jnp.linspace(0, 1, shown.shape[1])[:, None]
    bend = (1 - along) * (first - shown[:, 0])[:, None] + along * (last - shown[:, -1])[:, None]
    return jnp.clip(shown + bend, 0, EXTENT)
