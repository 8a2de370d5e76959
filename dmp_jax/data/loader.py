"""Batches from a TFDS source through grain: sharded by host, and a function of the step alone."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

Batch = dict[str, Any]

_END = 2**53  # grain's own length for an endless dataset overflows in batches of one.


def batches(
    source: Any,
    sample: Callable[[dict[str, Any], np.random.Generator], Batch],
    size: int,
    seed: int,
    step: int,
    threads: int = 2,
) -> Iterator[Batch]:
    """This host's share of each global batch, from `step` on, without end.

    The examples of a step do not depend on the number of hosts or on where the run began, so the
    step number is the loader's whole state.
    """
    import grain  # Where it is missing, opening the dataset has been refused by now.

    hosts = jax.process_count()
    examples = grain.MapDataset.source(source).seed(seed).shuffle().repeat().random_map(sample)
    ours = examples[step * size + jax.process_index() : _END : hosts].batch(size // hosts)
    return iter(ours.to_iter_dataset(grain.ReadOptions(threads, prefetch_buffer_size=2 * threads)))
