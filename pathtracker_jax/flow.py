"""TV-L1 optic flow (Zach, Pock and Bischof 2007), with the defaults of OpenCV's DualTVL1.

Axis names: `H W` pixels, `N` pairs of frames. Pairs come last inside, so that every operation is a
plain vector operation however small the frames are.
"""

import functools
from functools import partial

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped, UInt8

Plane = Float[Array, "H W N"]
Field = tuple[Plane, Plane]  # x, y

_TAU, _LAMBDA, _THETA, _EPSILON = 0.25, 0.15, 0.3, 0.01
_SCALES, _SCALE_STEP, _SMALLEST = 5, 0.8, 16
_WARPS, _OUTER, _INNER = 5, 10, 30
_LANES = 16  # Pairs that a CPU solves together, in its cache.
_CLIP = 20  # Pixels, as in I3D's own preprocessing.


def _shift(x: Plane, axis: int, by: int) -> Plane:
    """Element i becomes x[i + by], or 0 outside."""
    return jax.lax.pad(x, 0.0, [(-by, by, 0) if a == axis else (0, 0, 0) for a in range(3)])


def _forward_difference(x: Plane, axis: int) -> Plane:
    inside = jax.lax.broadcasted_iota(jnp.int32, x.shape, axis) < x.shape[axis] - 1
    return jnp.where(inside, _shift(x, axis, 1) - x, 0)


def _resize(x: Plane, size: tuple[int, int], scale: float | None = None) -> Plane:
    """Bilinear, on OpenCV's sampling grid, which follows `scale` if one is given."""

    def weights(old: int, new: int) -> np.ndarray:
        eye = np.eye(old, dtype=np.float32)
        return cv2.resize(eye, None, fx=1, fy=scale) if scale else cv2.resize(eye, (old, new))

    down, across = map(weights, x.shape[:2], size)
    return jnp.einsum("hy,wx,yxn->hwn", down, across, x, precision="highest")


def _warp(planes: list[Plane], flow: Field) -> list[Plane]:
    """Each plane at the pixels that `flow` points to: bicubic, and 0 outside the frame."""
    height, width, pairs = flow[0].shape
    y, x, n = jnp.indices(flow[0].shape)

    def taps(place: Array, size: int) -> tuple[Array, Array]:
        index = jnp.floor(place).astype(jnp.int32) + jnp.arange(-1, 3)[:, None, None, None]
        d = abs(place - index)
        weight = jnp.where(d < 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (d - 1) * (d - 2) ** 2)
        return jnp.clip(index, 0, size - 1), jnp.where((index >= 0) & (index < size), weight, 0)

    (columns, across), (rows, down) = taps(x + flow[0], width), taps(y + flow[1], height)
    index = (rows[:, None] * width + columns) * pairs + n
    weight = (down[:, None] * across).reshape(16, height, width, pairs)
    found = (p.ravel().at[index].get(mode="promise_in_bounds") for p in planes)
    return [functools.reduce(jnp.add, weight * f.reshape(weight.shape)) for f in found]


def _sorted5(values: list[Array]) -> list[Array]:
    v = list(values)
    for i, j in ((0, 1), (3, 4), (2, 4), (2, 3), (1, 4), (0, 3), (0, 2), (1, 3), (1, 2)):
        v[i], v[j] = jnp.minimum(v[i], v[j]), jnp.maximum(v[i], v[j])
    return v


def _median(x: Plane) -> Plane:
    """The 5x5 median, with the border repeated.

    Sort a square's columns, then its rows, then its rising diagonals: the median is now that of
    three known places.
    """
    height, width, _ = x.shape
    x = jax.lax.optimization_barrier(jnp.pad(x, ((2, 2), (2, 2), (0, 0)), mode="edge"))
    ranks = jax.lax.optimization_barrier(_sorted5([x[i : i + height] for i in range(5)]))
    square = [_sorted5([rank[:, i : i + width] for i in range(5)]) for rank in ranks]
    a = jnp.maximum(
        jnp.maximum(square[0][3], square[1][2]), jnp.maximum(square[2][1], square[3][0])
    )
    b = _sorted5([square[i][4 - i] for i in range(5)])[2]
    c = jnp.minimum(
        jnp.minimum(square[1][4], square[2][3]), jnp.minimum(square[3][2], square[4][1])
    )
    return jnp.maximum(jnp.minimum(a, b), jnp.minimum(jnp.maximum(a, b), c))


def _solve(first: Plane, second: Plane, flow: Field) -> Field:
    """Refines `flow` at one scale. Each pair stops when it has settled, whatever the others do."""
    padded = jnp.pad(second, ((1, 1), (1, 1), (0, 0)), mode="edge")
    slopes = [
        (padded[1:-1, 2:] - padded[1:-1, :-2]) / 2,
        (padded[2:, 1:-1] - padded[:-2, 1:-1]) / 2,
    ]
    settled = _EPSILON**2 * first.shape[0] * first.shape[1]

    def warp(_: int, state: tuple) -> tuple:
        flow, duals = state
        moved, *gradient = _warp([second, *slopes], flow)
        offset = moved - first - gradient[0] * flow[0] - gradient[1] * flow[1]
        softness = 1 / jnp.maximum(gradient[0] ** 2 + gradient[1] ** 2, 1e-7)

        def iterate(state: tuple) -> tuple:
            count, active, flow, duals = state
            residual = offset + gradient[0] * flow[0] + gradient[1] * flow[1]
            pull = jnp.clip(-residual * softness, -_LAMBDA * _THETA, _LAMBDA * _THETA)
            spread = [px - _shift(px, 1, -1) + py - _shift(py, 0, -1) for px, py in duals]
            steps = [
                active * (pull * g + _THETA * s) for g, s in zip(gradient, spread, strict=True)
            ]
            steps = jax.lax.optimization_barrier(steps)
            flow = jax.lax.optimization_barrier(tuple(map(jnp.add, flow, steps)))

            def ascend(u: Plane, dual: Field) -> Field:
                dx, dy = (active * _TAU / _THETA * _forward_difference(u, a) for a in (1, 0))
                shrink = 1 / (1 + jnp.sqrt(dx * dx + dy * dy))
                return (dual[0] + dx) * shrink, (dual[1] + dy) * shrink

            change = (steps[0] ** 2 + steps[1] ** 2).sum((0, 1))
            return count + 1, active * (change > settled), flow, tuple(map(ascend, flow, duals))

        def smooth_and_iterate(state: tuple) -> tuple:
            count, active, flow, duals = state
            flow = tuple(jnp.where(active > 0, _median(u), u) for u in flow)
            going = partial(unsettled, limit=count + _INNER)
            return jax.lax.while_loop(going, iterate, (count, active, flow, duals))

        def unsettled(state: tuple, limit: Array | int = _OUTER * _INNER) -> Array:
            return (state[0] < limit) & state[1].any()

        start = 0, jnp.ones(first.shape[-1]), flow, duals
        return jax.lax.while_loop(unsettled, smooth_and_iterate, start)[2:]

    zero = jnp.zeros_like(first)
    return jax.lax.fori_loop(0, _WARPS, warp, (flow, ((zero, zero),) * 2))[0]


def _coarse_to_fine(pairs: Float[Array, "2 H W N"]) -> Float[Array, "H W N 2"]:
    pyramid = [list(pairs)]
    for _ in range(_SCALES - 1):
        height, width = (round(n * _SCALE_STEP) for n in pyramid[-1][0].shape[:2])
        if min(height, width) >= _SMALLEST:
            pyramid.append([_resize(x, (height, width), _SCALE_STEP) for x in pyramid[-1]])
    flow = (jnp.zeros_like(pyramid[-1][0]),) * 2
    for first, second in reversed(pyramid):
        x, y = (_resize(u, (len(first), first.shape[1])) / _SCALE_STEP for u in flow)
        flow = _solve(first, second, (x, y))
    return jnp.stack(flow, -1)


@jax.jit
def tvl1(pairs: Shaped[Array, "N 2 H W"]) -> Float[Array, "N H W 2"]:
    """The (x, y) motion from the first frame of each pair to the second, in greys of 0 to 255."""
    planes = jnp.moveaxis(pairs.astype(jnp.float32), 0, -1)

    def in_groups(planes: Array) -> Array:
        """A group takes as long as its slowest pair, so like pairs go together."""
        planes = jnp.pad(planes, [(0, 0)] * 3 + [(0, -len(pairs) % _LANES)])
        order = abs(planes[0] - planes[1]).sum((0, 1)).argsort()
        groups = jnp.moveaxis(planes[..., order].reshape(*planes.shape[:3], -1, _LANES), 3, 0)
        flows = jnp.moveaxis(jax.lax.map(unless_still, groups), 0, 2)
        return flows.reshape(*pairs.shape[2:], -1, 2)[:, :, order.argsort()[: len(pairs)]]

    def unless_still(group: Array) -> Array:
        still = jnp.zeros((*group.shape[1:], 2))
        return jax.lax.cond((group[0] == group[1]).all(), lambda _: still, _coarse_to_fine, group)

    flows = jax.lax.platform_dependent(planes, cpu=in_groups, default=_coarse_to_fine)
    return jnp.moveaxis(flows, 2, 0)


@jax.jit
def encode(videos: UInt8[Array, "B T H W 3"]) -> Float[Array, "B T H W 3"]:
    """Section S2's input: the dots' flow to the next frame, in pixels, and the frame in grey.

    Grey spans 0 to 1, and gives each marker and the dots a level of their own. The last frame has
    no flow.
    """
    dots = videos[..., 1]
    pairs = jnp.stack([dots[:, :-1], dots[:, 1:]], 2).reshape(-1, 2, *dots.shape[2:])
    flows = jnp.clip(tvl1(pairs), -_CLIP, _CLIP).reshape(len(dots), -1, *dots.shape[2:], 2)
    flows = jnp.pad(flows, [(0, 0), (0, 1)] + [(0, 0)] * 3)
    grey = (videos * jnp.array([0.299, 0.587, 0.114]) / 255).sum(-1, keepdims=True)
    return jnp.concatenate([flows, grey], -1)
