"""Observers that do not follow motion: what they score is what a task gives away."""

from collections.abc import Callable

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, UInt8

from pathtracker_jax.condition import SIZE, SIZES, Condition
from pathtracker_jax.stimuli import stream
from pathtracker_jax.stimuli.markers import dots, markers

Observer = Callable[[UInt8[np.ndarray, "N T 32 32 3"]], Bool[np.ndarray, " N"]]

_NEAREST = 4
_ZOOM = 4


def _marker_features(ends: UInt8[Array, "2 32 32 3"]) -> Float[Array, " F"]:
    red, blue = markers(ends)
    return jnp.concatenate([red, blue, blue - red, jnp.linalg.norm(blue - red, keepdims=True)])


def _end_features(ends: UInt8[Array, "2 32 32 3"]) -> Float[Array, " F"]:
    """The markers, both frames' dots, and how far the nearest of those are from each marker."""
    lit = dots(ends).reshape(2, 1, -1)
    gaps = jnp.indices((SIZE, SIZE))[::-1].reshape(2, -1) - markers(ends)[..., None]
    nearest, _ = jax.lax.top_k(-jnp.where(lit, jnp.linalg.norm(gaps, axis=1), 2 * SIZE), _NEAREST)
    return jnp.concatenate([_marker_features(ends), nearest.ravel(), lit.ravel()])


_FEATURES = {
    "markers": jax.jit(jax.vmap(_marker_features)),
    "ends": jax.jit(jax.vmap(_end_features)),
}


def trees(kind: str, condition: Condition, seed: int, count: int = SIZES["train"]) -> Observer:
    """Boosted trees, fitted to the "markers" alone or to the "ends": the first and last frames."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    def features(videos: Array | np.ndarray) -> np.ndarray:
        return np.asarray(_FEATURES[kind](videos[:, [0, -1]]))

    parts = [(features(x.videos), x.labels) for x in stream(condition, seed, "train", count)]
    inputs, labels = map(np.concatenate, zip(*parts, strict=True))
    model = HistGradientBoostingClassifier(random_state=0).fit(inputs, labels)
    return lambda videos: model.predict(features(videos)) == 1


def appearance() -> Observer:
    """DMP's `fast` preset, given the red marker's centre as its point. Yes is ending on blue."""
    from dmp_jax import Tracker

    tracker = Tracker("fast", short_side=_ZOOM * SIZE * 3 // 4)

    def arrives(video: UInt8[np.ndarray, "T 32 32 3"]) -> bool:
        start, finish = (np.asarray(jax.jit(markers)(video)) + 0.5) * _ZOOM - 0.5
        size, method = (_ZOOM * SIZE,) * 2, cv2.INTER_NEAREST
        frames = (cv2.resize(frame, size, interpolation=method) for frame in video)
        *_, last = tracker.track(frames, points=[start])
        return bool(abs(last.points[0] - finish).max() <= 1.5 * _ZOOM)

    return lambda videos: np.array([arrives(video) for video in videos])
