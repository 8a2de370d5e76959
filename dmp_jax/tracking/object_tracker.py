"""Follows objects under the user's ids, and gives their masks at the input's size."""

import jax
import numpy as np
from jaxtyping import Array, Float, UInt8

from dmp_jax.common.config import check_limits
from dmp_jax.core.paper.propagation import State, with_room
from dmp_jax.media import scaling
from dmp_jax.media.indexed import ids_in
from dmp_jax.tracking import model

_propagate_in_place = jax.jit(model.propagate, donate_argnames="state")


def room_for(objects: int) -> int:
    """3, 7, 15, ... objects, so that one compilation serves many counts."""
    return 2 ** max(2, objects.bit_length()) - 1


class ObjectTracker:
    """`ids` are in the order in which they were first given, as the core's labels from 1 are."""

    def __init__(self, loaded: model.Model) -> None:
        self._model = loaded
        self.ids: list[int] = []
        self.state: State | None = None

    def step(
        self,
        rgb: UInt8[np.ndarray, "h w 3"],
        features: Float[Array, "rows columns C"],
        mask: UInt8[np.ndarray, "H W"] | None,
        size: scaling.Size,
    ) -> tuple[UInt8[np.ndarray, "H W"], dict[int, float]]:
        """The next frame's ids and their confidences. `rgb` is the frame as it is tracked."""
        working = (rgb.shape[0], rgb.shape[1])
        prompt, drawn = np.zeros(working, np.uint8), ids_in(mask)
        if mask is not None:
            prompt = scaling.resize_mask(self._admit(drawn, working).take(mask), working)
        self.state, output = _propagate_in_place(
            self._model.config, self.state, features, rgb, prompt
        )
        labels, confidence = jax.device_get(output)
        ids = np.array([0, *self.ids], np.uint8).take(scaling.resize_mask(labels, size))
        if mask is not None:  # What the user drew comes back exactly, whatever the working size.
            ids = np.where(np.isin(ids, drawn) | (mask > 0), mask, ids)
        confidences = dict(sorted(zip(self.ids, confidence.tolist(), strict=False)))
        return ids, confidences | dict.fromkeys(drawn, 1.0)

    def _admit(self, drawn: list[int], working: scaling.Size) -> UInt8[np.ndarray, " 256"]:
        """Makes room for new ids, and returns the core's label for each id."""
        ids = self.ids + [i for i in drawn if i not in self.ids]
        check_limits(working, len(ids))
        room = room_for(len(ids))
        if self.state is None:
            self.state = model.empty_state(self._model, working, room)
        elif room > self.state.objects:
            self.state = with_room(self.state, room)
        self.ids = ids
        labels = np.zeros(256, np.uint8)
        labels[ids] = np.arange(len(ids)) + 1
        return labels
