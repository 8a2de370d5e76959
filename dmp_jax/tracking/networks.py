"""A tracker's settings and weights, as one pytree."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

import jax
from jaxtyping import Array, Float, UInt8

from dmp_jax.common import devices, weightfile
from dmp_jax.common.config import Config, EncoderConfig, make_config
from dmp_jax.common.errors import InputError
from dmp_jax.common.settings import check
from dmp_jax.common.weightfile import Variables
from dmp_jax.encoders import adapter, decoder, refiner
from dmp_jax.encoders.adapter import Adapter
from dmp_jax.encoders.backbone import Backbone, Function, load_backbone
from dmp_jax.encoders.features import Encoder, encode, load_encoder

_TRACED = ["beta", "gamma"]
_WITHOUT_OURS: dict[str, Any] = {"dino_share": 0.0, "adapter": "none"}  # Beside a user's backbone.


@partial(
    jax.tree_util.register_dataclass,
    data_fields=_TRACED,
    meta_fields=[field.name for field in dataclasses.fields(Config) if field.name not in _TRACED],
)
@dataclasses.dataclass(frozen=True)
class TracedConfig(Config):
    """A `Config` that is a pytree. Beta and gamma are traced, and the rest is static."""


class Model(NamedTuple):
    """Settings and weights. Without a `decoder` or a `refiner`, the paper's method stands in."""

    config: Config
    encoder: Encoder
    adapter: Adapter
    decoder: Variables | None
    refiner: Variables | None = None

    @property
    def channels(self) -> int:
        """The width of a whole frame's features."""
        return self.encoder.channels(self.config)

    def digest(self) -> str:
        """A SHA-256 of all the weights, wherever they came from."""
        return weightfile.digest(self[1:])


def _encoder_source(config: Config) -> tuple:
    return config.weights, config.dino_share > 0 and (config.dino, config.dino_depth)


def build_model(
    config: Config, like: Model | None = None, backbone: Backbone | None = None
) -> Model:
    """The model that `config` describes. It shares what weights it can with `like`."""
    check(config)
    if backbone := backbone or (like and like.encoder.backbone):
        config = dataclasses.replace(config, **_WITHOUT_OURS)
    resolved = dataclasses.replace(config, dtype=devices.product_dtype(config.dtype))
    config = TracedConfig(**dataclasses.asdict(resolved))
    same = like is not None and _encoder_source(like.config) == _encoder_source(config)
    encoder = like.encoder if like and same else load_encoder(config)
    encoder = dataclasses.replace(encoder, backbone=backbone) if backbone else encoder
    if like and like.config.refiner == config.refiner:
        placer = like.refiner
    else:
        placer = None if config.refiner == "none" else jax.device_put(refiner.load(config.refiner))
    if not config.windowed:
        return Model(config, encoder, {}, None, placer)
    if (
        like
        and same
        and (like.config.adapter, like.config.decoder) == (config.adapter, config.decoder)
    ):
        return like._replace(config=config, refiner=placer)
    learned = adapter.load(config.adapter, encoder), decoder.load(config.decoder)
    return Model(config, encoder, *jax.device_put((*learned, placer)))


def load_model(preset: str = "accurate", encoder: Function | None = None, **settings: Any) -> Model:
    """A preset, with any of its settings changed, and its weights. See `Tracker` for `encoder`."""
    config = make_config(preset, **settings)
    if encoder is None:
        return build_model(config)
    for name in (x for x in ("weights", "dino", "dino_depth", *_WITHOUT_OURS) if x in settings):
        raise InputError(f"{name} does not apply beside an encoder of your own")
    return build_model(config, backbone=load_backbone(encoder))


_encode = jax.jit(encode, static_argnums=0)


def features(model: Model, frame: UInt8[Array, "H W 3"]) -> Float[Array, "h w C"]:
    """A whole frame's features. One compilation serves all models that have the same encoder."""
    names = (field.name for field in dataclasses.fields(EncoderConfig) if field.name != "weights")
    config = EncoderConfig(**{name: getattr(model.config, name) for name in names})
    return _encode(config, model.encoder, frame)
