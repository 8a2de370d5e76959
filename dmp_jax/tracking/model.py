"""The tracker as two pure, jitted functions, which also work under `vmap` and `scan`."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Integer, UInt8

from dmp_jax.common import devices
from dmp_jax.common.config import Config, EncoderConfig, make_config
from dmp_jax.common.numerics import pad_to_multiple
from dmp_jax.core.paper import propagation
from dmp_jax.core.paper.propagation import Output, State
from dmp_jax.encoders.features import Encoder, encode, load_encoder

_TRACED = ("beta", "gamma")  # Changing these does not recompile; all other settings are static.
jax.tree_util.register_dataclass(
    Config, _TRACED, [f.name for f in dataclasses.fields(Config) if f.name not in _TRACED]
)


class Model(NamedTuple):
    """Settings and weights, as one pytree."""

    config: Config
    encoder: Encoder

    @property
    def channels(self) -> int:
        """The width of a feature."""
        return self.encoder.channels(self.config)


def load_model(preset: str = "accurate", **settings: Any) -> Model:
    """A preset, with any of its settings changed, and its weights."""
    config = make_config(preset, **settings)
    config = dataclasses.replace(config, dtype=devices.product_dtype(config.dtype))
    return Model(config, load_encoder(config))


@partial(jax.jit, static_argnames=("size", "objects"))
def empty_state(model: Model, size: tuple[int, int], objects: int) -> State:
    """The state before the first frame, for frames of `size` (height, width)."""
    config = model.config
    grid = [-(-n // config.stride) for n in size]
    return propagation.empty_state(config, (*grid, model.channels), objects)


_encode = jax.jit(encode, static_argnums=0)


def features(model: Model, frame: UInt8[Array, "H W 3"]) -> Float[Array, "h w C"]:
    """The first half of `step`. Its compilation serves all models that have the same encoder."""
    names = (field.name for field in dataclasses.fields(EncoderConfig) if field.name != "weights")
    config = EncoderConfig(**{name: getattr(model.config, name) for name in names})
    return _encode(config, model.encoder, frame)


def propagate(
    config: Config,
    state: State,
    features: Float[Array, "h w C"],
    frame: UInt8[Array, "H W 3"],
    prompt: UInt8[Array, "H W"],
) -> tuple[State, Output]:
    """The second half of `step`."""
    height, width, _ = frame.shape
    frame, prompt = (pad_to_multiple(x, config.stride) for x in (frame, prompt))
    state, output = propagation.advance(config, state, features, frame, prompt)
    return state, output._replace(mask=output.mask[:height, :width])


@jax.jit
def step(
    model: Model,
    state: State,
    frame: UInt8[Array, "H W 3"],
    mask: Integer[Array, "H W"] | None = None,
) -> tuple[State, Output]:
    """Tracks one RGB frame at its own size.

    `mask` holds labels from 1 to `state.objects`. It starts or corrects those that it holds.
    """
    prompt = jnp.zeros(frame.shape[:2], jnp.uint8) if mask is None else mask.astype(jnp.uint8)
    return propagate(model.config, state, features(model, frame), frame, prompt)


@partial(jax.jit, static_argnames="objects")
def init(
    model: Model, frame: UInt8[Array, "H W 3"], mask: Integer[Array, "H W"], objects: int = 3
) -> State:
    """The state after the first frame, whose `mask` holds labels from 1 to `objects`."""
    return step(model, empty_state(model, frame.shape[:2], objects), frame, mask)[0]
