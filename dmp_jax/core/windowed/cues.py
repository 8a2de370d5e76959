"""All the evidence about one object in one window, as the decoder takes it.

No cue is a feature of the encoder: they are votes, similarities, colours and motion. One decoder
therefore serves any encoder. Each cue is scaled to about [-1, 1], and is 0 when it knows nothing.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from dmp_jax.common.numerics import block_mean
from dmp_jax.core import upsample
from dmp_jax.core.sampling import warp
from dmp_jax.core.windowed import flow, histograms, readout
from dmp_jax.core.windowed.memory import EMPTY, Memory, Previous, Reference, View, colours, pooled
from dmp_jax.core.windowed.readout import Features, Metric, share_of, similarity_of

PIXEL_CUES, CELL_CUES = 22, 23
_ANCHOR_WEIGHT = 3.0


class Cues(NamedTuple):
    """`pixels` are at half the window's size, and `cells` at an eighth."""

    pixels: Float[Array, "*B s s PIXEL_CUES"]
    cells: Float[Array, "*B n n CELL_CUES"]
    grouping: Float[Array, "*B tokens tokens"]


def space_to_depth(x: Float[Array, "*B H W C"]) -> Float[Array, "*B h w 4*C"]:
    """Moves each 2x2 square of pixels into the channels."""
    *batch, height, width, channels = x.shape
    squares = x.reshape(*batch, height // 2, 2, width // 2, 2 * channels).swapaxes(-3, -2)
    return squares.reshape(*batch, height // 2, width // 2, 4 * channels)


def depth_to_space(x: Float[Array, "*B h w 4*C"]) -> Float[Array, "*B H W C"]:
    """Undoes `space_to_depth`."""
    *batch, height, width, channels = x.shape
    rows = x.reshape(*batch, height, width, 2, channels // 2).swapaxes(-3, -2)
    return rows.reshape(*batch, 2 * height, 2 * width, channels // 4)


def _vote_cues(mass: Float[Array, "4 n n"]) -> list[Array]:
    """Both votes, how much better the object matches than the rest, and how well anything does."""
    inside, outside = similarity_of(mass[:2])
    shares = [2 * share_of(pair) - 1 for pair in (mass[:2], mass[2:])]
    return [*shares, jnp.tanh(4 * (inside - outside)), 4 * (jnp.maximum(inside, outside) - 0.85)]


def _edges(features: Float[Array, "n n C"]) -> Float[Array, "n n"]:
    """How much the features change across each cell."""
    x = jnp.pad(features, ((1, 1), (1, 1), (0, 0)), mode="edge")
    return 2 - (x[2:, 1:-1] * x[:-2, 1:-1] + x[1:-1, 2:] * x[1:-1, :-2]).sum(-1)


def _motion_cues(
    lab: Float[Array, "s s 3"], before: Previous, coarse: Float[Array, "2 n n"]
) -> list[Array]:
    """The last mask moved by the flow, how well that flow fits, and who moves with the object."""
    motion = jax.lax.optimization_barrier(flow.refine(lab, before.lab, coarse))
    moved = warp(before.mask[..., None], flow.doubled(motion))
    mask = pooled(moved[..., 0], 2)
    error = abs(warp(before.lab, motion) - lab).sum(-1)
    relative = motion - (motion * mask).sum((1, 2), keepdims=True) / (mask.sum() + 1e-3)
    index = histograms.bins(list(jnp.arcsinh(2 * relative) / 3.5))
    shear = jnp.sqrt(sum((x * x).sum(0) for x in flow.gradients(motion)))
    maps = [
        jnp.tanh(6 * error),
        histograms.posterior(index, mask, 2)[index],
        0.5 * jnp.log1p(jnp.sqrt((relative**2).sum(0))),
        jnp.tanh(2 * shear),
    ]
    return [2 * space_to_depth(moved) - 1, jnp.stack(maps, -1)]


def _bank_votes(metric: Metric, memory: Memory, query: Features) -> Float[Array, "K 4 n n"]:
    nothing = jnp.zeros((4, *query.cells.shape[:2]))

    def read(slot: tuple[Reference, Array]) -> Array:
        (keys, labels), written = slot
        return jax.lax.cond(
            written != EMPTY,
            lambda: readout.votes(readout.affinity(metric, keys, query), labels),
            lambda: nothing,
        )

    return jax.lax.map(read, (memory.bank, memory.written))


@jax.named_scope("cues")
def gather(metric: Metric, memory: Memory, view: View) -> tuple[Cues, Float[Array, "n n"]]:
    """The cues, and how well each cell matches the anchor or the bank."""
    query, before = readout.as_query(view.features), memory.previous
    anchor = readout.votes(
        readout.affinity(metric, memory.anchor.features, query), memory.anchor.labels
    )
    count = (memory.written != EMPTY).sum()
    bank = _bank_votes(metric, memory, query).sum(0) / jnp.maximum(count, 1)
    bank = jnp.where(count > 0, bank, anchor)
    weights, labels = readout.affinity(metric, before.features, query), pooled(before.mask, 8)
    recent = before.seen * readout.votes(weights, labels)
    local, coarse = readout.local_votes(weights, labels)
    overall = share_of((_ANCHOR_WEIGHT * anchor + bank + recent)[2:])

    drawn = memory.anchor.labels
    solidity = (drawn * drawn).sum() / (drawn.sum() + 1e-6)  # Votes for a thin object stay low.
    short_term = [
        *_vote_cues(recent),
        2 * share_of(local) - 1,
        2 * labels - 1,
        jnp.ones_like(labels),
    ]
    short_term.append(4 * (similarity_of(local.sum(0)) - 0.85))
    has_tokens = jnp.asarray(metric.share) > 0
    cells = [
        *_vote_cues(anchor),
        *_vote_cues(bank),
        *(before.seen * x for x in short_term),
        2 * overall - 1,
        _edges(query.cells),
        jnp.zeros_like(labels) if query.tokens is None else has_tokens * _edges(query.tokens),
        *(jnp.full_like(labels, x) for x in (has_tokens, 2 * solidity - 1)),
        *(jnp.full_like(labels, jnp.sqrt(x.mean())) for x in (drawn, labels)),
    ]

    lab = jax.lax.optimization_barrier(block_mean(view.lab, 2))
    snapped = upsample.bilateral(jnp.stack([overall, share_of(anchor[2:])], -1), lab, 2, 1.0, 0.1)
    lately = before.seen * colours(before.lab, pooled(before.mask, 2))
    tables = jnp.stack([memory.colours, lately, colours(lab, snapped[..., 0])], -1)
    by_colour = tables.mean(-1)[histograms.colour_bins(view.lab)][..., None]
    pixels = [
        1.5 * space_to_depth(view.lab[..., :1]),
        2 * lab[..., 1:],
        2 * snapped - 1,
        space_to_depth(by_colour),
        tables[histograms.colour_bins(lab), :2],
        *(before.seen * x for x in _motion_cues(lab, before, coarse)),
    ]
    cues = Cues(
        jnp.concatenate(pixels, -1), jnp.stack(cells, -1), readout.grouping(metric, view.features)
    )
    return cues, similarity_of((anchor + count * bank)[:2].sum(0))
