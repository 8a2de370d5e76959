"""Follows objects under the user's ids, each in a window that is cut from the source's pixels."""

import copy
from collections.abc import Collection
from functools import partial
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, UInt8

from dmp_jax.core.windowed import merging
from dmp_jax.media.indexed import ids_in
from dmp_jax.tracking import follower, model
from dmp_jax.tracking.follower import Follower, Sighting
from dmp_jax.tracking.networks import Model
from dmp_jax.tracking.result import Masks, Patch, Picture


@jax.jit
def _stacked(windows: list[Array], logits: list[Array], yields: list[Array]) -> tuple[Array, ...]:
    """Objects that were given at different times may have windows of different sizes."""
    shape = max(x.shape for x in logits)
    alike: list[Float[Array, "s s"]] = [jax.image.resize(x, shape, "linear") for x in logits]
    return jnp.stack(windows), jnp.stack(alike), jnp.stack(yields)


def _paste(patches: dict[int, Patch], size: tuple[int, ...]) -> UInt8[np.ndarray, "H W"]:
    """As `merging.paste`, but an object costs only the pixels of its own window."""
    ids, best = np.zeros(size, np.uint8), np.zeros(size, np.float32)
    for number, patch in patches.items():
        place, logits = patch.enlarged(size)
        np.copyto(ids[place], number, where=logits > best[place])
        np.maximum(best[place], logits, out=best[place])
    return ids


class WindowedObjects:
    """`state` has a follower for each of `ids`, in the order in which they were first given."""

    def __init__(self, loaded: Model) -> None:
        self._model = loaded
        self.ids: list[int] = []
        self.state: Any = []

    def layout(self, header: dict[str, Any]) -> list[Follower]:
        """The shapes and types of the `state` that a saved header describes."""
        sides = header["windows"]
        shapes = {x: jax.eval_shape(partial(model.blank, side=x), self._model)[0] for x in {*sides}}
        return [shapes[side] for side in sides]

    def header(self) -> dict[str, Any]:
        """What `layout` needs to know."""
        return {"objects": self.ids, "windows": [one.side for one in self.state]}

    def fork(self) -> "WindowedObjects":
        """A copy. It shares the followers, which are replaced and never changed."""
        return copy.copy(self)

    def remove(self, number: int) -> None:
        """Forgets an object."""
        self.state = [one for i, one in zip(self.ids, self.state, strict=True) if i != number]
        self.ids = [i for i in self.ids if i != number]

    def _draw(
        self, frame: Array, drawn: Bool[np.ndarray, "H W"], earlier: Follower | None, objects: int
    ) -> tuple[Follower, Sighting]:
        if earlier is not None:
            return follower.correct(self._model, earlier, frame, jnp.asarray(drawn))
        length = max(cv2.boundingRect(drawn.view(np.uint8))[2:])
        side = follower.window_side(self._model.config, objects, length)
        return follower.start(self._model, frame, jnp.asarray(drawn), side)

    def step(
        self, picture: Picture, mask: UInt8[np.ndarray, "H W"] | None, absent: Collection[int]
    ) -> Masks:
        """The next frame's masks."""
        drawn, known = ids_in(mask), dict(zip(self.ids, self.state, strict=True))
        ids = self.ids + [i for i in drawn if i not in known]
        frame = jnp.asarray(picture.rgb)

        def attend(number: int) -> tuple[Follower, Sighting]:
            if number in drawn:
                return self._draw(
                    frame, np.ascontiguousarray(mask == number), known.get(number), len(ids)
                )
            one, sighting = follower.find(self._model, known[number], frame)
            if number in absent:
                return follower.deny(known[number], sighting)
            return one if mask is None else follower.painted_over(one, sighting, mask > 0), sighting

        each, seen = zip(*map(attend, ids), strict=True)
        everyone = _stacked(
            [x.window for x in seen], [x.logits for x in seen], [x.yields for x in each]
        )

        def settle(index: int) -> tuple[Follower, Array, Array]:
            one, sighting = each[index], seen[index]
            if ids[index] in drawn:
                return one, sighting.logits, sighting.quality
            margin = merging.margin(sighting.logits, index, *everyone)
            return follower.remember(one, sighting, margin, self._model.config.gamma)

        state, margins, confidence = zip(*map(settle, range(len(ids))), strict=True)
        found = zip(ids, *jax.device_get((everyone[0], margins)), strict=True)
        patches = {number: Patch(window, logits) for number, window, logits in found}
        self.ids, self.state = ids, list(state)
        labels = _paste(patches, picture.rgb.shape[:2])
        return Masks(labels, dict(zip(ids, map(float, confidence), strict=True)), patches)
