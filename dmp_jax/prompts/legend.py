"""Keeps each colour for one object, through all the masks of a job."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from dmp_jax.common.errors import InputError
from dmp_jax.prompts.paint import SAME_COLOUR, WHITE, Colour


def _gap(a: Colour, b: Colour) -> int:
    return abs(np.subtract(a, b)).max()


class Legend:
    """Takes a job's masks in the order of their frames.

    Attributes:
        colours: Each colour seen so far, with its id.
        objects: The ids that this run tracks so far, from masks, boxes or a saved state.
    """

    def __init__(self, colours: Iterable[tuple[Colour, int]] = ()) -> None:
        self.colours = {tuple(colour): number for colour, number in colours}
        self.objects: set[int] = set()

    def assign(
        self, colours: Mapping[int, Colour], stored: bool, reserved: Collection[int]
    ) -> dict[int, int]:
        """The job's id for each of a `Drawing`'s own. A new colour takes no `reserved` one."""
        ids = {own: own for own in colours} if stored else self._known(colours)
        for own in sorted(colours.keys() - ids.keys()):
            taken = {*self.objects, *self.colours.values(), *reserved, *ids.values()}
            ids[own] = next((k for k in (own, *range(1, 256)) if k not in taken), own)
        self.colours |= {colours[own]: number for own, number in ids.items()}
        self.objects |= set(ids.values())
        return ids

    def _known(self, colours: Mapping[int, Colour]) -> dict[int, int]:
        ids = {}
        for own, colour in colours.items():
            gap, number = min(
                ((_gap(colour, c), k) for c, k in self.colours.items()), default=(255, 0)
            )
            if gap <= SAME_COLOUR:
                ids[own] = number
        plain = [min(_gap(c, WHITE), max(c)) <= SAME_COLOUR for c in colours.values()] == [True]
        objects = sorted({*self.objects, *self.colours.values()})
        if ids or not plain or not objects:
            return ids
        # A black and white mask, or a cut-out, shows "the object" and does not say which.
        if len(objects) > 1:
            raise InputError(
                f"it does not say which of the objects {', '.join(map(str, objects))} it shows: "
                "paint it in that object's colour, as in the tracked masks, or in a new one"
            )
        return dict.fromkeys(colours, objects[0])
