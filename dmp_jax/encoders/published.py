"""Loads published checkpoints, from the Hugging Face hub or a folder, into our Flax modules."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from flax import traverse_util

from dmp_jax.common.errors import InputError, first_line
from dmp_jax.common.weightfile import Variables, read_tensors
from dmp_jax.encoders.dinov2 import DinoShape

# The commits that our figures and tests rest on. Any other model is taken at its latest.
REVISIONS = {
    "facebook/dinov2-with-registers-small": "0d9846e56b43a21fa46d7f3f5070f0506a5795a9",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/sam2.1-hiera-tiny": "de431c4043854a71d8101e17995dfe596bf101a5",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
}
_REMEDY = "give a local copy, or do without one by --preset fast, or in training --distil=0"


class HubUnreachableError(InputError):
    """The model hub gave no answer at all."""


def fetch(source: str, filename: str, remedy: str = _REMEDY, bar: Any = None) -> Path:
    """The path of a model's file. `source` is a folder or a hub name; a cached copy comes first.

    `remedy` says what to do without a network, and `bar` is a `tqdm` class to show the download.
    """
    if Path(source).is_dir():
        return Path(source, filename)
    import huggingface_hub as hub  # Slow to import, and not every preset needs it.
    from huggingface_hub.errors import HfHubHTTPError, HFValidationError

    hub.logging.set_verbosity_error()  # It would log each retry.
    revision = REVISIONS.get(source)
    try:
        cached = hub.try_to_load_from_cache(source, filename, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        # A download tries again for minutes if the hub is out of reach. This asks once.
        hub.get_hf_file_metadata(hub.hf_hub_url(source, filename, revision=revision))
        return Path(hub.hf_hub_download(source, filename, revision=revision, tqdm_class=bar))
    except (HfHubHTTPError, HFValidationError) as error:
        raise InputError(
            f"{source} is not a folder, and the model hub did not supply its {filename}: "
            f"{first_line(error)}"
        ) from error
    except Exception as error:  # The hub lets errors of its HTTP client through.
        raise HubUnreachableError(
            f"cannot download {source} from the model hub ({first_line(error)}): {remedy}"
        ) from error


def read_config(
    source: str, family: str, types: tuple[str, ...], remedy: str = _REMEDY
) -> dict[str, Any]:
    """A model's `config.json`, if its type is one of `types`."""
    path = fetch(source, "config.json", remedy)
    try:
        config = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {first_line(error)}") from error
    if (kind := config.get("model_type")) not in types:
        raise InputError(f"{source} is not a {family} model: its type is {kind}")
    return config


def resnet_variables(tensors: dict[str, np.ndarray]) -> Variables:
    """Renames a timm or torchvision ResNet-18 for `ResNet18`, dropping what follows stage 3."""
    flat = {}
    for name, value in tensors.items():
        layer, _, kind = name.rpartition(".")
        if layer.startswith(("layer4", "fc")) or kind == "num_batches_tracked":
            continue
        if value.ndim == 4:
            flat["params", layer, "kernel"] = value.transpose(2, 3, 1, 0)
        elif kind.startswith("running_"):
            flat["batch_stats", layer, kind.removeprefix("running_")] = value
        else:
            flat["params", layer, "scale" if kind == "weight" else kind] = value
    return traverse_util.unflatten_dict(flat)


def load_dino(source: str, depth: float) -> tuple[DinoShape, Variables]:
    """Loads the first `depth` (a share, up to 1) of a DINOv2's blocks."""
    config = read_config(source, "DINOv2", ("dinov2", "dinov2_with_registers"))
    tensors = read_tensors(fetch(source, "model.safetensors"))
    try:
        return _dino_variables(config, tensors, max(1, round(depth * config["num_hidden_layers"])))
    except KeyError as error:
        raise InputError(f"{source} is not a whole DINOv2 model: it lacks {error}") from error


def _dino_variables(
    config: dict[str, Any], tensors: dict[str, np.ndarray], layers: int
) -> tuple[DinoShape, Variables]:
    swiglu = config.get("use_swiglu_ffn", False)
    last = "weights_out" if swiglu else "fc2"
    shape = DinoShape(
        width=config["hidden_size"],
        heads=config["num_attention_heads"],
        layers=layers,
        hidden=tensors[f"encoder.layer.0.mlp.{last}.weight"].shape[1],
        patch=config["patch_size"],
        positions=config["image_size"] // config["patch_size"],
        registers=config.get("num_register_tokens", 0),
        swiglu=swiglu,
    )
    flat = {}
    for name, value in tensors.items():
        if name.startswith("encoder.layer.0."):
            name = name.removeprefix("encoder.layer.0.")
            stack = [tensors[f"encoder.layer.{i}.{name}"] for i in range(layers)]
            flat["params", "blocks", *parameter_path(name)] = np.stack(stack)
        elif not name.startswith("encoder.") and not name.endswith("mask_token"):
            value = value.reshape(len(value), -1) if value.ndim == 4 else value
            flat["params", *parameter_path(name.removeprefix("embeddings."))] = value
    return shape, traverse_util.unflatten_dict(flat)


def parameter_path(name: str) -> tuple[str, ...]:
    """Flax's layer and parameter for a name of PyTorch's."""
    layer, _, kind = name.rpartition(".")
    if kind not in ("weight", "bias"):
        return (name,)
    return layer, "scale" if kind == "weight" and "norm" in layer else kind
