"""Which frame a file is for, by its name."""

import warnings
from collections.abc import Iterable
from typing import TypeVar

from dmp_jax.common.errors import InputError, InputWarning
from dmp_jax.common.names import number_in
from dmp_jax.media.video import Video

T = TypeVar("T")


def by_frame(named: Iterable[tuple[str, T]], video: Video) -> dict[int, T]:
    """Each item under its frame. Its name is that of a frame's image, or has a frame's number."""
    names = [image.stem for image in video.images]
    by_name = {name: t for t, name in enumerate(names)}
    by_number: dict[int | None, list[int]] = {}
    for t, name in enumerate(names):
        by_number.setdefault(number_in(name), []).append(t)
    found: dict[int, T] = {}
    for name, item in named:
        if name in by_name:
            frames = [by_name[name]]
        elif (number := number_in(name.removeprefix(f"{video.path.stem}_"))) is None:
            frames = []
        else:
            frames = by_number.get(number, []) if names else [number]
        if len(frames) != 1:
            raise InputError(f"{item} is not named as any frame of {video.path}")
        if frames[0] in found:
            raise InputError(f"{found[frames[0]]} and {item} are both for frame {frames[0]}")
        found[frames[0]] = item
    if not names and min(found, default=0) == 1:
        hint = f"{found[1]} went to the second frame, since frames count from 0"
        warnings.warn(hint, InputWarning, stacklevel=2)
    return found
