"""Clicks as people give them: (x, y) on an object, or (x, y, 0) on what is not a part of it."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from dmp_jax.common.errors import InputError, size_of
from dmp_jax.prompts.boxes import numbered

MAX_CLICKS = 100  # For one object in one frame.

_CLICK = r"([+-]?)\s*(\d+(?:\.\d*)?)\s*,\s*(\d+(?:\.\d*)?)\s*"


class Click(NamedTuple):
    """A pixel, and whether it belongs to the object."""

    x: float
    y: float
    inside: bool = True


Clicks = dict[int, tuple[Click, ...]]


def parse_clicks(text: str) -> list[Click]:
    """The clicks of "x,y+x,y-x,y", where a minus marks what is not a part of the object."""
    if not re.fullmatch(f"(?![+-]){_CLICK}(?:(?=[+-]){_CLICK})*", text.strip()):
        raise InputError(f"a click is X,Y, then +X,Y to add and -X,Y to take away, not {text!r}")
    return [Click(float(x), float(y), sign != "-") for sign, x, y in re.findall(_CLICK, text)]


def checked_list(clicks: Any, size: tuple[int, ...]) -> tuple[Click, ...]:
    """One object's clicks, if all lie in a frame of `size`."""
    try:
        found = tuple(Click(*np.array(click, float).tolist()) for click in clicks)
    except (TypeError, ValueError):
        raise InputError("an object's clicks are a list of (x, y) or (x, y, 0)") from None
    if len(found) > MAX_CLICKS:
        raise InputError(f"{len(found)} clicks on one object exceed the limit of {MAX_CLICKS}")
    for x, y, inside in found:
        if inside not in (0, 1):
            raise InputError(
                f"a click's third number is 1 to add or 0 to take away, not {inside:g}"
            )
        if not (-0.5 <= x <= size[1] - 0.5 and -0.5 <= y <= size[0] - 0.5):
            raise InputError(f"the click {x:g},{y:g} is outside the frame of {size_of(size)}")
    return tuple(click._replace(inside=bool(click.inside)) for click in found)


def checked_clicks(clicks: Any, size: tuple[int, ...], known: Collection[int] = ()) -> Clicks:
    """A mapping from id to clicks. The items of a list are new objects, as boxes are."""
    try:
        lists = list(clicks.values() if isinstance(clicks, Mapping) else clicks)
    except TypeError:
        raise InputError("clicks must map each object's id to a list of (x, y)") from None
    found = [checked_list(one, size) for one in lists]
    if not (found and all(found)):
        raise InputError("each object that is given by clicks needs at least one")
    return dict(zip(numbered(clicks, len(found), size, known), found, strict=True))
