"""Keeps each colour and each name for one object, through all the prompts of a job."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from dmp_jax.common.config import check_limits
from dmp_jax.common.errors import InputError
from dmp_jax.prompts.paint import SAME_COLOUR, WHITE, Colour


def _gap(a: Colour, b: Colour) -> int:
    return abs(np.subtract(a, b)).max()


class Legend:
    """Takes a job's masks in the order of their frames. It may go on from an earlier `noted`.

    Attributes:
        colours: Each colour seen so far, with its id.
        groups: Each label and group of an annotation file, with its id.
        names: The objects' names, by id.
        objects: The ids that this run tracks so far, from masks, boxes or a saved state.
    """

    def __init__(self, noted: Mapping[str, Any] | None = None) -> None:
        colours, groups, names = ((noted or {}).get(x, ()) for x in ("colours", "groups", "names"))
        self.colours: dict[Colour, int] = {tuple(colour): number for colour, number in colours}
        self.groups: dict[tuple, int] = {tuple(group): number for group, number in groups}
        self.names: dict[int, str] = dict(names)
        self.objects: set[int] = set()

    def noted(self) -> dict[str, list]:
        """What a manifest keeps for a later run."""
        return {x: list(getattr(self, x).items()) for x in ("colours", "groups", "names")}

    def identify(self, image: str, shapes: Sequence[tuple[str, str | None]]) -> list[int]:
        """The id for each label and group of one image.

        A shape without a group is the known object of its name, or else a new one. If the same
        image comes again, in a later run, its shapes are known by their order.
        """
        grouped = {self.groups.get(shape) for shape in shapes}
        earlier = {k: name for k, name in self.names.items() if k not in grouped}
        ids = []
        for index, (label, group) in enumerate(shapes):
            key = (label, group) if group else (label, image, index, len(shapes))
            namesakes = [k for k, name in earlier.items() if name == label and not group]
            if key in self.groups:
                number = self.groups[key]
            elif len(namesakes) * shapes.count((label, None)) == 1:
                number = namesakes[0]
            elif namesakes:
                raise InputError(
                    f"it does not say which {label!r} is which: "
                    "give each a group_id or track_id that stays the same in all frames"
                )
            else:
                taken = {*self.objects, *self.colours.values(), *self.names}
                number = self.groups[key] = min({*range(1, len(taken) + 2)} - taken)
                self.names[number] = label
            ids.append(number)
            self.objects.add(number)
            check_limits((0, 0), len(self.objects))
        return ids

    def name(self, names: Sequence[str]) -> None:
        """Takes a name for each object in the order of their ids, or some as "ID=NAME"."""
        pairs = [re.fullmatch(r"([0-9]+)=(.*)", name) for name in names]
        ids = [int(pair[1]) for pair in pairs if pair] if all(pairs) else sorted(self.objects)
        if len(ids) != len(names) or not self.objects.issuperset(ids):
            listed = ", ".join(map(str, sorted(self.objects))) or "none"
            raise InputError(
                f"the names {','.join(names)} do not fit the objects, which are {listed}"
            )
        for number, name, pair in zip(ids, names, pairs, strict=True):
            self.names[number] = " ".join((pair[2] if pair else name).split())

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
