"""Section 3.1, the Reference Frame Memory Engine: banks of fixed size, with masked eviction.

The short-term bank takes every frame but keeps only one in `spacing`, since each copy of a copy
adds error. Every few frames one also joins a waiting queue; when it is old enough it is tested by
equation 6 and may enter the long-term bank. Slot 0 of that bank holds the annotated frame and is
never evicted.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Shaped

from dmp_jax.common.config import MemoryConfig
from dmp_jax.core.affinity import References
from dmp_jax.core.paper import frechet, gates

EMPTY = -1
_PREVIOUS_WEIGHT = 0.1  # Among spaced frames, the previous one should decide only where they fail.


class Bank(NamedTuple):
    """Remembered frames. Without the leading axis, it is one entry."""

    keys: Shaped[Array, "*S h w C"]
    values: Float[Array, "*S h w V"]
    time: Int[Array, "*S"]
    position: gates.Position
    statistics: frechet.Gaussian | None  # Kept only for Frechet eviction.

    @property
    def valid(self) -> Bool[Array, "*S"]:
        """The slots that hold a frame."""
        return self.time != EMPTY

    def entry(self, slot: Int[Array, ""]) -> "Bank":
        """One slot's contents."""
        return jax.tree.map(lambda x: x[slot], self)

    def references(
        self, config: MemoryConfig, now: Int[Array, ""], weight: Shaped[Array, " S"] | float = 1
    ) -> References:
        """The bank as the readout takes it, with empty slots masked.

        Things stray as the root of the time, so an older frame has a lower toll.
        """
        toll = config.toll * jax.lax.rsqrt(jnp.maximum(now - self.time, 1.0))
        weight = self.valid.astype(jnp.float32) * weight
        return References(self.keys, self.values, weight[:, None, None], toll)


class Memory(NamedTuple):
    """All that the tracker remembers."""

    short: Bank
    long: Bank
    waiting: Bank


def allocate(config: MemoryConfig, entry: Bank) -> Memory:
    """Empty banks for entries of this shape. A bank that is switched off has a single slot."""

    def bank(slots: int) -> Bank:
        zeros = jax.tree.map(lambda x: jnp.zeros((slots, *x.shape), x.dtype), entry)
        return zeros._replace(time=jnp.full(slots, EMPTY, jnp.int32))

    return Memory(
        short=bank(config.short_slots if config.short_term else 1),
        long=bank(config.long_slots if config.long_term else 1),
        waiting=bank(-(-config.long_age // config.test_every) if config.long_term else 0),
    )


def _spacing(config: MemoryConfig) -> int:
    return config.spacing if config.short_term else 1


def recent(
    config: MemoryConfig, short: Bank, now: Int[Array, ""], here: gates.Position | None
) -> References:
    """The short-term frames that pass the beta gate, and the newest in any case.

    `here` is the current frame's position; without one, the newest frame's stands in.
    """
    newest = short.time.argmax()
    if here is None:
        here = short.entry(newest).position
    close = gates.within(here, short.position, config.beta).astype(jnp.float32)
    weight = _PREVIOUS_WEIGHT if _spacing(config) > 1 else 1
    return short.references(config, now, close.at[newest].set(weight))


def distant(config: MemoryConfig, long: Bank, now: Int[Array, ""]) -> References:
    """The long-term frames. Only the annotated one is sure to be right, so it counts for more."""
    return long.references(config, now, jnp.ones(len(long.time)).at[0].set(config.anchor_weight))


def victim(bank: Bank, current: Bank, pinned: int = 0) -> Int[Array, ""]:
    """The slot to overwrite: an empty one, else the farthest by equation 7, or the oldest."""
    if current.statistics is None or bank.statistics is None:
        score = -bank.time.astype(jnp.float32)
    else:
        score = frechet.distance(current.statistics, bank.statistics)
    return jnp.where(bank.valid, score, jnp.inf).at[:pinned].set(-jnp.inf).argmax()


def store(bank: Bank, entry: Bank, slot: Int[Array, ""], enabled: Bool[Array, ""] | bool) -> Bank:
    """Writes `entry` into `slot`, if `enabled`."""

    def write(bank: Bank) -> Bank:
        return jax.tree.map(lambda x, new: x.at[slot].set(new), bank, entry)

    return write(bank) if enabled is True else jax.lax.cond(enabled, write, lambda b: b, bank)


@jax.named_scope("remember")
def remember(
    config: MemoryConfig,
    memory: Memory,
    current: Bank,
    anchor: Callable[[], Bank],
    annotated: Bool[Array, ""],
    agreement: Callable[[References], Float[Array, ""]],
) -> Memory:
    """Adds the current frame.

    Args:
        config: Sizes, gates and the eviction rule.
        memory: The banks so far.
        current: The frame's entry.
        anchor: What slot 0 of the long-term bank becomes, if the frame is `annotated`.
        annotated: Whether the user gave a mask for it. Memory then restarts from this frame,
            since earlier labels would contradict a new object or a correction.
        agreement: Equation 6 for a candidate frame. It runs only when one is due.
    """
    short, long, waiting = (b._replace(time=jnp.where(annotated, EMPTY, b.time)) for b in memory)
    long = jax.lax.cond(annotated, lambda: store(long, anchor(), jnp.int32(0), True), lambda: long)
    age = current.time - long.time[0]
    keep_previous = annotated | ((age - 1) % _spacing(config) == 0)
    slot = jax.lax.cond(keep_previous, lambda: victim(short, current), short.time.argmax)
    short = store(short, current, slot, True)
    if not config.long_term:
        return Memory(short, long, waiting)

    turn, phase = jnp.divmod(age, config.test_every)
    due, slot = (phase == 0) & ~annotated, turn % len(waiting.time)

    def test() -> tuple[Array, Array]:
        candidate = jax.tree.map(lambda x: x[slot][None], waiting)
        passed = agreement(candidate.references(config, current.time)) > config.gamma
        return passed, victim(long, current, pinned=1)

    admit, target = jax.lax.cond(
        due & waiting.valid[slot], test, lambda: (jnp.bool_(False), jnp.int32(0))
    )
    long = store(long, waiting.entry(slot), target, admit)
    return Memory(short, long, store(waiting, current, slot, due))
