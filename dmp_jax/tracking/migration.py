"""Carries states of formats 1 to 3 over to today's tracker.

Formats 1 and 2 lack the patches that the refiner needs, so their points go on by the paper's
method. Format 3 lacks the ties between points, which are made where they now lie.

A state that `paper` saved on its earlier weights holds their features, so it goes on with those.

Format 1 holds the last frame in grey and, for a few frames, each cell's features, chroma and
labels. From those the last frame and its masks are rebuilt, and each object starts again there.
"""

import dataclasses
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, UInt8

from dmp_jax.common import tensorfile
from dmp_jax.common.config import PRESETS, Config
from dmp_jax.common.numerics import pad_to_multiple, unit, unpack
from dmp_jax.core.colour import to_lab
from dmp_jax.core.paper.propagation import CHROMA
from dmp_jax.core.sampling import resample
from dmp_jax.core.upsample import along_edges
from dmp_jax.core.windowed import memory, placement
from dmp_jax.core.windowed.readout import STRIDE, Features
from dmp_jax.media import scaling
from dmp_jax.tracking import follower, model, point_follower
from dmp_jax.tracking.follower import Follower
from dmp_jax.tracking.networks import Model, build_model
from dmp_jax.tracking.point_tracker import PointTracker, RefinedPoints, point_tracker
from dmp_jax.tracking.snapshot import Saved

_CHANGED = ("rivalry", "edge_aware", "feedback", "foreground_gain", "novelty", "motion", "search")
# The defaults before format 4. A memory that was filled under them can be read under today's.
_EARLIER = {"temperature": 0.02, "radius": 12, "position": "peak"}
_FEATURES = ("weights", "stride", "dino_share", "dino_depth", "short_side")


def settings(header: tensorfile.Header, config: Config) -> dict[str, Any]:
    """The saved settings that a tracker with `config` must share to go on."""
    stored = dict(header["settings"])
    if header["version"] < 4:
        stored = {k: v for k, v in stored.items() if (k, v) not in _EARLIER.items()}
    if header["version"] > 1:
        return stored
    if config.windowed:
        return {name: stored[name] for name in _FEATURES}
    return {name: value for name, value in stored.items() if name not in _CHANGED}


def digest(loaded: Model, version: int) -> str:
    """Of the weights, without the networks that came after the format `version`."""
    later = {1: ("adapter", "decoder", "refiner"), 2: ("refiner",)}.get(version, ())
    absent: dict[str, Any] = dict.fromkeys(later)
    return loaded._replace(**absent).digest()[:16]


def model_for(header: tensorfile.Header, loaded: Model) -> Model:
    """The model that a saved state goes on with."""
    stored, version = header["settings"].get("weights"), header["version"]
    if loaded.config.weights != PRESETS["paper"].weights or stored == digest(loaded, version):
        return loaded
    earlier = build_model(dataclasses.replace(loaded.config, weights="reconstruction"), loaded)
    return earlier if stored == digest(earlier, version) else loaded


def points(loaded: Model, saved: Saved) -> PointTracker:
    """The saved points, of any format. Those that join them are followed by the same method."""
    header, names = saved.header, saved.header["points"]
    if not names:
        return point_tracker(loaded, loaded.refiner is not None)
    tracker = point_tracker(loaded, header["version"] > 2 and bool(header["refined"]))
    tracker.ids = {name: row for row, name in enumerate(names)}
    layout = tracker.layout(len(names), tuple(header["size"]))
    if isinstance(tracker, RefinedPoints) and header["version"] == 3:
        untied = point_follower.untied(len(names))
        tracks = saved.load("points", layout._replace(**dict.fromkeys(untied)))
        tracker.tracks = tracks._replace(**untied)
        tracker.tie(range(len(names)))
    else:
        tracker.tracks = saved.load("points", layout)
    return tracker


def _frames(saved: Saved) -> list[tuple[np.ndarray, np.ndarray]]:
    """The keys and values of each remembered frame: the last one, the drawn one, then the rest."""
    banks = [
        [saved.tensors[f"objects/memory/{bank}/{name}"] for name in ("time", "keys", "values")]
        for bank in ("long", "short", "waiting")
    ]
    drawn, *rest = (slot for bank in banks for slot in zip(*bank, strict=True) if slot[0] >= 0)
    last, *rest = sorted(rest, key=lambda slot: -slot[0])
    keys = np.asarray(unpack(jnp.asarray(last[1])), np.float32)
    if (
        abs(np.linalg.norm(keys, axis=-1) - 1).max() > 0.05
        or abs(last[2][..., CHROMA:]).max() > 1.01
    ):
        raise ValueError("it is corrupt")  # The format has no checksum.
    return [slot[1:] for slot in (last, drawn, *rest)]


def _coloured(grey: UInt8[np.ndarray, "h w"], chroma: Float[np.ndarray, "y x 2"]) -> np.ndarray:
    lightness = cv2.cvtColor(cv2.merge([grey / np.float32(255)] * 3), cv2.COLOR_RGB2Lab)[..., 0]
    lab = np.dstack([lightness, 50 * cv2.resize(chroma, grey.shape[::-1])])
    return (255 * cv2.cvtColor(lab, cv2.COLOR_Lab2RGB)).round().astype(np.uint8)


def _hidden(loaded: Model, keys: Array, mask: Bool[np.ndarray, "H W"], side: int) -> Follower:
    """An object that the last frame does not show, known only by an earlier frame's features."""
    nobody, size = model.blank(loaded, side)[0], jnp.array(mask.shape[::-1], jnp.float32)
    motion, like = placement.start(jnp.asarray(mask, jnp.float32)), nobody.survey.features
    split = like.cells.shape[-1] if loaded.config.dino_share < 1 else 0

    def reference(window: placement.Window) -> memory.Reference:
        def part(x: Array, cells: int) -> Array:
            return unit(resample(x, window / size * np.array(keys.shape[1::-1]), (cells, cells)))

        cells = part(keys[..., :split], side // STRIDE) if split else like.cells
        tokens = None if like.tokens is None else part(keys[..., split:], len(like.tokens))
        return memory.reference(
            Features(cells, tokens), resample(jnp.asarray(mask), window, (side, side))
        )

    anchor = reference(placement.forecast(motion, size))
    survey = reference(placement.survey(motion, 0, size))
    return nobody._replace(
        memory=nobody.memory._replace(anchor=anchor), survey=survey, motion=motion
    )


def followers(loaded: Model, saved: Saved, grey: UInt8[np.ndarray, "h w"]) -> list[Follower]:
    """A follower for each saved object, in their order."""
    size, count = tuple(saved.header["size"]), len(saved.header["objects"])
    frames, side = _frames(saved), follower.window_side(loaded.config, count)
    padded = np.asarray(pad_to_multiple(jnp.asarray(grey), loaded.config.stride))
    rgb, inside = _coloured(padded, frames[0][1][..., :CHROMA]), np.s_[: len(grey), : grey.shape[1]]
    labels, _ = jax.jit(along_edges)(frames[0][1][..., CHROMA:], to_lab(jnp.asarray(rgb)))
    mask = scaling.resize_mask(np.asarray(labels)[inside], size)
    frame = jnp.asarray(scaling.resize_frame(rgb[inside], size))

    def revived(label: int) -> Follower:
        if (mask == label).any():
            return follower.start(loaded, frame, jnp.asarray(mask == label), side)[0]
        shown = (x for x in frames[1:] if x[1][..., CHROMA + label].max() > 0.5)
        keys, values = next(shown, frames[1])
        drawn = cv2.resize(values[..., CHROMA + label], size[::-1]) > 0.5
        return _hidden(loaded, unpack(jnp.asarray(keys)).astype(jnp.float32), drawn, side)

    return [revived(label) for label in range(1, count + 1)]
