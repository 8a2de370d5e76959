"""Follows objects under the user's ids by the paper's method, on the whole frame's features."""

from typing import Any

import jax
import numpy as np
from jaxtyping import UInt8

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
        return model.empty_state.eval_shape(self._model, working, room_for(len(header["objects"])))

    def header(self) -> dict[str, Any]:
        """What `layout` needs to know."""
        return {"objects": self.ids}

    def step(self, picture: Picture, mask: UInt8[np.ndarray, "H W"] | None) -> Masks:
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
        ids = np.array([0, *self.ids], np.uint8).take(scaling.resize_mask(labels, size))
        covered = np.multiply(chances.shape[:2], config.stride) * size / working
        window = np.array([(0, 0), covered[::-1]])
        chances = chances.clip(1e-6, 1 - 1e-6)
        logits = np.log(chances / (1 - chances))
        patches = {i: Patch(window, logits[..., k].copy()) for k, i in enumerate(self.ids, 1)}
        return Masks(ids, dict(zip(self.ids, confidence.tolist(), strict=False)), patches)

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
