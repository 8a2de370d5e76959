"""Follows objects under the user's ids by the paper's method, on the whole frame's features."""

import copy
from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import UInt8
from scipy.special import logit

from dmp_jax.core.paper import propagation
from dmp_jax.media import scaling
from dmp_jax.media.indexed import ids_in
from dmp_jax.tracking import model
from dmp_jax.tracking.networks import Model
from dmp_jax.tracking.result import Masks, Patch, Picture

_advance_in_place = jax.jit(propagation.advance, donate_argnames="state")


def room_for(objects: int) -> int:
    """3, 7, 15, ... objects, so that one compilation serves many counts."""
    return 2 ** max(2, objects.bit_length()) - 1


class PaperObjects:
    """`ids` are in the order in which they were first given, as the core's labels from 1 are."""

    def __init__(self, loaded: Model) -> None:
        self._model = loaded
        self.ids: list[int] = []
        self.state: Any = None

    def layout(self, header: dict[str, Any]) -> propagation.State:
        """The shapes and types of the `state` that a saved header describes."""
        working = scaling.working_size(tuple(header["size"]), self._model.config.short_side)
        room = header.get("room") or room_for(len(header["objects"]))
        return model.empty_state.eval_shape(self._model, working, room)

    def header(self) -> dict[str, Any]:
        """What `layout` needs to know."""
        return {"objects": self.ids, "room": self.state.objects if self.ids else 0}

    def fork(self) -> "PaperObjects":
        """A copy, with a state of its own, since `step` updates that in place."""
        other = copy.copy(self)
        other.state = jax.tree.map(jnp.copy, self.state)
        return other

    def remove(self, number: int) -> None:
        """Forgets an object."""
        self.state = propagation.without(self.state, self.ids.index(number) + 1)
        self.ids = [i for i in self.ids if i != number]
        self.state = self.state if self.ids else None

    def step(
        self, picture: Picture, mask: UInt8[np.ndarray, "H W"] | None, absent: Collection[int]
    ) -> Masks:
        """The next frame's masks."""
        size, working = picture.rgb.shape[:2], picture.small.shape[:2]
        prompt = np.zeros(working, np.uint8)
        if mask is not None:
            prompt = scaling.resize_mask(self._admit(ids_in(mask), working).take(mask), working)
        config = self._model.config
        self.state, output = _advance_in_place(
            config, self.state, picture.features, picture.small, prompt
        )
        labels, confidence, chances = jax.device_get(output)
        for number in absent:
            self.state = propagation.without_guesses(self.state, self.ids.index(number) + 1)
        shown = [i * (i not in absent) for i in self.ids]
        ids = np.array([0, *shown], np.uint8).take(scaling.resize_mask(labels, size))
        covered = 2 * np.array(chances.shape[:2]) * size / working
        window, patches = np.array([(0, 0), covered[::-1]]), {}
        for label, number in enumerate(shown, 1):
            if number:
                patches[number] = Patch(window, logit(chances[..., label].clip(1e-6, 1 - 1e-6)))
        sure = dict(zip(self.ids, confidence.tolist(), strict=False)) | dict.fromkeys(absent, 0.0)
        return Masks(ids, sure, patches)

    def _admit(self, drawn: list[int], working: scaling.Size) -> UInt8[np.ndarray, " 256"]:
        """Makes room for new ids, and returns the core's label for each id."""
        self.ids = self.ids + [i for i in drawn if i not in self.ids]
        room = room_for(len(self.ids))
        if self.state is None:
            self.state = model.empty_state(self._model, working, room)
        elif room > self.state.objects:
            self.state = propagation.with_room(self.state, room)
        labels = np.zeros(256, np.uint8)
        labels[self.ids] = np.arange(len(self.ids)) + 1
        return labels
