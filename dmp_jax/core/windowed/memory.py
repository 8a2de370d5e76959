"""What is remembered of one object: section 3.1's banks, around the frame that the user drew."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from dmp_jax.common.numerics import block_mean
from dmp_jax.core.windowed import histograms
from dmp_jax.core.windowed.readout import STRIDE, Features

EMPTY = -1
_PINNED = 2**31 - 1


class View(NamedTuple):
    """A window of one frame."""

    lab: Float[Array, "S S 3"]
    features: Features


class Reference(NamedTuple):
    """Keys, and the share of each cell that the object covers."""

    features: Features
    labels: Float[Array, "*K n n"]


class Previous(NamedTuple):
    """The last frame, which counts only if the object was `seen` in it."""

    features: Features
    lab: Float[Array, "s s 3"]  # At half the window's size.
    mask: Float[Array, "S S"]
    seen: Bool[Array, ""]


class Memory(NamedTuple):
    """The anchor is what the user drew, and only the user replaces it."""

    anchor: Reference
    colours: Float[Array, " bins"]  # Of the anchor.
    bank: Reference
    written: Int[Array, " K"]  # When each slot of the bank was, or `EMPTY`.
    previous: Previous


def pooled(mask: Float[Array, "S S"], block: int) -> Float[Array, "s s"]:
    """The mean of each `block` x `block` square."""
    return block_mean(mask[..., None], block)[..., 0]


def reference(features: Features, mask: Float[Array, "S S"]) -> Reference:
    """A window as the readout takes it."""
    return Reference(features, pooled(mask, STRIDE))


def previous(view: View, mask: Float[Array, "S S"]) -> Previous:
    """A window as the next frame needs it."""
    return Previous(view.features, block_mean(view.lab, 2), mask, mask.max() > 0.5)


def colours(lab: Float[Array, "s s 3"], mask: Float[Array, "s s"]) -> Float[Array, " bins"]:
    """Which colours belong to the object."""
    return histograms.posterior(histograms.colour_bins(lab), mask, 3)


def start(view: View, mask: Float[Array, "S S"], slots: int) -> Memory:
    """A memory that holds what the user drew, and room for `slots` later frames."""
    anchor, last = reference(view.features, mask), previous(view, mask)
    bank = jax.tree.map(lambda x: jnp.zeros((slots, *x.shape)), anchor)
    return Memory(anchor, colours(last.lab, pooled(mask, 2)), bank, jnp.full(slots, EMPTY), last)


def write(memory: Memory, entry: Reference, time: Int[Array, ""], due: Bool[Array, ""]) -> Memory:
    """If `due`, puts `entry` in an empty slot of the bank, or else in the oldest."""
    if not len(memory.written):
        return memory
    slot = memory.written.argmin()
    bank, written = jax.tree.map(
        lambda x, new: x.at[slot].set(jnp.where(due, new, x[slot])),
        (memory.bank, memory.written),
        (entry, time),
    )
    return memory._replace(bank=bank, written=written)


def without_previous(memory: Memory) -> Memory:
    """The memory for a window that the last frame says nothing about."""
    last = memory.previous
    return memory._replace(previous=last._replace(mask=0 * last.mask, seen=last.seen & False))


def without_guesses(memory: Memory) -> Memory:
    """Only what the user drew."""
    return memory._replace(written=jnp.where(memory.written == _PINNED, _PINNED, EMPTY))


def inherit(memory: Memory, earlier: Memory) -> Memory:
    """After a correction, the drawing before it is pinned in the bank. All guesses are gone."""
    return write(memory, earlier.anchor, jnp.int32(_PINNED), earlier.anchor.labels.any())
