"""Points as people give them: an array or a mapping."""

import itertools
from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np
from jaxtyping import Float

from dmp_jax.common.config import MAX_POINTS
from dmp_jax.common.errors import InputError, size_of

Points = dict[Hashable, Float[np.ndarray, " 2"]]


def checked_points(points: Any, size: tuple[int, ...], known: Collection[Hashable] = ()) -> Points:
    """A mapping from id to (x, y), if all lie in a frame of `size`.

    The rows of an array are new points, numbered from 0 without the ids that are `known`.
    """
    named = isinstance(points, Mapping)
    try:
        xy = np.array(list(points.values()) if named else points, float)
    except (TypeError, ValueError):
        raise InputError("points must be pairs of numbers (x, y)") from None
    if xy.ndim != 2 or xy.shape[1] != 2 or not len(xy):
        raise InputError(f"points must have the shape (N, 2) with N > 0, not {xy.shape}")
    unused = (number for number in itertools.count() if number not in known)
    ids = list(points if named else itertools.islice(unused, len(xy)))
    if (count := len({*known, *ids})) > MAX_POINTS:
        raise InputError(f"{count} points exceed the limit of {MAX_POINTS}")
    inside = ((xy >= -0.5) & (xy <= np.array(size[1::-1]) - 0.5)).all(1)
    if not inside.all():
        (x, y), name = xy[inside.argmin()], ids[inside.argmin()]
        raise InputError(f"point {name} at ({x:g}, {y:g}) is outside the frame of {size_of(size)}")
    return dict(zip(ids, xy, strict=True))
