"""Arranges a published SAM 2.1 checkpoint for `ImageEncoder` and `MaskDecoder`."""

import re
from typing import NamedTuple

import numpy as np
from flax import traverse_util

from dmp_jax.common.errors import InputError
from dmp_jax.common.weightfile import Variables, read_tensors
from dmp_jax.encoders import published
from dmp_jax.encoders.sam.hiera import HieraShape

Tensors = dict[str, np.ndarray]

# The layers that hold others. In the rest of a name, a dot is only a character.
_PARENT = re.compile(
    r"(blocks\.\d+|attn|mlp|transformer|layers\.\d\.(?:\w*attn\w*|mlp)|final_attn_token_to_image"
    r"|output_hypernetworks_mlps\.\d|iou_prediction_head)\.(.+)"
)


class Sam(NamedTuple):
    """One checkpoint."""

    shape: HieraShape
    encoder: Variables
    decoder: Variables


def _path(name: str) -> tuple[str, ...]:
    nested = _PARENT.fullmatch(name)
    return (nested[1], *_path(nested[2])) if nested else published.parameter_path(name)


def _variables(tensors: Tensors) -> Variables:
    flat = {("params", *_path(name)): np.ascontiguousarray(x) for name, x in tensors.items()}
    return traverse_util.unflatten_dict(flat)


def _under(tensors: Tensors, prefix: str) -> Tensors:
    return {name.removeprefix(prefix): x for name, x in tensors.items() if name.startswith(prefix)}


def _dense(kernel: np.ndarray) -> np.ndarray:
    """A convolution's [out, in, row, column] as the weight of a product with flattened patches."""
    return kernel.transpose(0, 2, 3, 1).reshape(len(kernel), -1)


def _encoder(tensors: Tensors) -> Variables:
    own = _under(tensors, "vision_encoder.backbone.")
    for name in ("pos_embed", "pos_embed_window"):
        own[name] = own[name][0].transpose(1, 2, 0)
    kernel = np.pad(own["patch_embed.projection.weight"], ((0, 0), (0, 0), (1, 0), (1, 0)))
    blocks = kernel.reshape(len(kernel), 3, 2, 4, 2, 4).transpose(0, 2, 4, 3, 5, 1)
    own["patch_embed.projection.weight"] = blocks.reshape(len(kernel), -1)

    def layer(name: str) -> tuple[np.ndarray, np.ndarray]:
        return _dense(tensors[f"{name}.weight"]), tensors[f"{name}.bias"]

    neck = [layer(f"vision_encoder.neck.convs.{index}") for index in range(4)]
    layers = {
        "neck.convs.0": neck[0],
        "neck.convs.1": (neck[1][0], neck[1][1] + tensors["no_memory_embedding"].ravel()),
    }
    # At strides 4 and 8, two linear maps follow each other. As one, they cost a tenth.
    for name, (weight, bias), second in (("fine", neck[3], "s0"), ("middle", neck[2], "s1")):
        after, offset = layer(f"mask_decoder.conv_{second}")
        layers[name] = after @ weight, after @ bias + offset
    for name, (weight, bias) in layers.items():
        own |= {f"{name}.weight": weight, f"{name}.bias": bias}
    return _variables(own)


def _decoder(tensors: Tensors) -> Variables:
    own, prompt = _under(tensors, "mask_decoder."), _under(tensors, "prompt_encoder.")
    outputs = [own.pop(f"{x}.weight") for x in ("obj_score_token", "iou_token", "mask_tokens")]
    own = {name: x for name, x in own.items() if not name.startswith(("conv_s", "pred_obj"))}
    for name in ("upscale_conv1", "upscale_conv2"):
        kernel = own[f"{name}.weight"]
        own[f"{name}.weight"] = kernel.transpose(2, 3, 1, 0).reshape(-1, len(kernel))
        own[f"{name}.bias"] = np.tile(own[f"{name}.bias"], 4)
    for name, x in _under(prompt, "mask_embed.").items():
        own[f"mask_embed.{name}"] = _dense(x) if x.ndim == 4 else x
    kinds = [prompt["point_embed.weight"], prompt["not_a_point_embed.weight"]]
    own |= {
        "outputs": np.concatenate(outputs),
        "kinds": np.concatenate(kinds),
        "no_mask": prompt["no_mask_embed.weight"],
        "positional_embedding": prompt["shared_embedding.positional_embedding"],
    }
    return _variables(own)


def load(source: str) -> Sam:
    """Loads any size of SAM 2.1, as `transformers` stores it, from a hub name or a folder."""
    remedy = "give a local copy with --sam, or use boxes with --segmenter features"
    config = published.read_config(source, "SAM 2.1", ("sam2", "sam2_video"), remedy)
    tensors = read_tensors(published.fetch(source, "model.safetensors", remedy))
    try:
        backbone = config["vision_config"]["backbone_config"]
        stages = ("blocks", "embed_dim", "num_attention_heads", "window_size")
        blocks, widths, heads, windows = (tuple(backbone[f"{x}_per_stage"]) for x in stages)
        positions = backbone["window_positional_embedding_background_size"][0]
        shape = HieraShape(
            blocks, widths, heads, windows, tuple(backbone["global_attention_blocks"]), positions
        )
        return Sam(shape, _encoder(tensors), _decoder(tensors))
    except KeyError as error:
        raise InputError(f"{source} is not a whole SAM 2.1 model: it lacks {error}") from error
