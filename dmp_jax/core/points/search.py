"""The search around a point's forecast: a grid of shifts at each level, one within another."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dmp_jax.common.numerics import product, stored
from dmp_jax.core.points.patches import RATIO, centre, offsets, spacings

TEMPLATE = 7  # Samples along what is matched.
GRID = 11  # Shifts along a level's grid.
SHIFTS = offsets(GRID) * spacings()  # In pixels along the point's axes.
_INNER = 5  # Shifts along the part of a grid that the next finer one covers.
_CELLS = spacings() + 0 * SHIFTS[0]
_COVERED = (abs(offsets(GRID)).max(0) <= _INNER // 2) & (spacings() > 1)


def _slide(
    weights: Float[Array, "N *B i j P"], planes: Float[Array, "N *B h w P"]
) -> Float[Array, "*B h-i+1 w-j+1 P"]:
    """The correlations of `N` pairs, added up. The axes `B` broadcast."""
    taps, side = weights.shape[-3:-1], planes.shape[-2] - weights.shape[-2] + 1

    def add(total: Array, pair: tuple[Array, Array]) -> tuple[Array, None]:
        for i, j in np.ndindex(taps):
            total += pair[0][..., i, j, None, None, :] * pair[1][..., i : i + side, j : j + side, :]
        return total, None

    batch = jnp.broadcast_shapes(weights.shape[1:-3], planes.shape[1:-3])
    nothing = jnp.zeros((*batch, side, side, planes.shape[-1]))
    return jax.lax.scan(add, nothing, (weights, planes))[0]


@jax.custom_vjp
def correlate(
    templates: Float[Array, "C M levels t t P"], window: Float[Array, "C levels w w P"]
) -> Float[Array, "M levels grid grid P"]:
    """Each template's product with the window at each shift."""
    return _slide(templates, window)


def _gradients(inputs: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    """Both are correlations too. Those that autodiff makes are ten times slower on CPU."""
    templates, window = inputs
    padded = stored(jnp.pad(dy, [(0, 0)] * 2 + [(TEMPLATE - 1,) * 2] * 2 + [(0, 0)]))
    flipped = stored(templates[..., ::-1, ::-1, :].swapaxes(0, 1))
    return _slide(dy[None], window[None, :, None]), _slide(flipped, padded)


correlate.defvjp(lambda *inputs: (correlate(*inputs), inputs), _gradients)


def refined(coarse: Float[Array, "C grid grid P"]) -> Float[Array, "C grid grid P"]:
    """A level's values at the shifts of the next finer one."""
    places = (np.arange(GRID) - GRID // 2) / RATIO + _INNER // 2
    weights = jnp.asarray(np.maximum(1 - abs(places[:, None] - np.arange(_INNER)), 0))
    rows = product("yi,cijp->cyjp", weights, centre(coarse, _INNER), jnp.float32)
    return product("xj,cyjp->cyxp", weights, rows, jnp.float32)


def log_chances(logits: Float[Array, "levels grid grid P"]) -> Float[Array, "levels grid grid P"]:
    """One distribution over all levels, in which each shift counts only at its finest."""
    return jax.nn.log_softmax(jnp.where(_COVERED, -1e4, logits), (0, 1, 2))


def around(shift: Float[Array, "2 P"]) -> Float[Array, "levels grid grid P"]:
    """Bilinear weights of the shifts beside `shift`. They are all 0 if it is out of reach."""
    gaps = abs(SHIFTS - shift[:, None, None, None]) / _CELLS
    return jax.nn.relu(1 - gaps[0]) * jax.nn.relu(1 - gaps[1]) * ~_COVERED


def best(
    chances: Float[Array, "levels grid grid P"],
) -> tuple[Float[Array, "2 P"], Float[Array, "3 P"]]:
    """The mean shift around the likeliest one; and that peak's mass, its width, and the whole's."""
    shifts, cells = jnp.asarray(SHIFTS).reshape(2, -1, 1), jnp.asarray(_CELLS).reshape(-1, 1)
    chances = chances.reshape(len(cells), -1)
    top = (chances / jnp.sqrt(cells)).argmax(0)
    gaps = ((shifts - shifts[:, None, top, 0]) ** 2).sum(0)
    near = chances * (gaps < (1.5 * jnp.maximum(cells[top, 0], cells) + 1) ** 2)
    mass = near.sum(0)
    shift = (near * shifts).sum(1) / mass
    distances = jnp.sqrt(((shifts - shift[:, None]) ** 2).sum(0) + cells**2 / 8)
    widths = (near * distances).sum(0) / mass, (chances * distances).sum(0)
    return shift, jnp.stack([mass, *map(jnp.log, widths)])
