"""Reads a Kinetics checkpoint of I3D, under DeepMind's names or pytorch-i3d's."""

import re
import zipfile
from pathlib import Path

import numpy as np

from dmp_jax.common.errors import InputError, first_line
from dmp_jax.common.weightfile import Variables, read_tensors
from pathtracker_jax.models.i3d import BLOCKS

Tensors = dict[str, np.ndarray]

_STEM = ("Conv3d_1a_7x7", "Conv3d_2b_1x1", "Conv3d_2c_3x3")
_UNITS = {name: (name,) for name in _STEM} | {
    f"{block}.{ours}": tuple(f"{block}.{part}" for part in theirs)
    for block in BLOCKS
    for ours, theirs in {
        "entry": ("b0", "b1a", "b2a"),
        "branch1": ("b1b",),
        "branch2": ("b2b",),
        "branch3": ("b3b",),
    }.items()
}
_FROM_DEEPMIND = (
    (r"^.*inception_i3d/|^module\.|:0$", ""),
    (r"/Branch_0/\w+", ".b0"),
    (r"/Branch_([12])/\w+_1x1", r".b\1a"),
    (r"/Branch_([123])/\w+", r".b\1b"),
    ("/conv_3d/w$", ".kernel"),
    ("/batch_norm/beta", ".bn.bias"),
    ("/batch_norm/moving_mean", ".bn.running_mean"),
    ("/batch_norm/moving_variance", ".bn.running_var"),
)


def _read(path: Path) -> Tensors:
    if path.suffix == ".safetensors":
        return read_tensors(path)
    if path.suffix == ".npz":
        try:
            with path.open("rb") as source, np.load(source) as file:
                return dict(file)
        except (ValueError, zipfile.BadZipFile) as error:
            raise InputError(f"cannot read the weights in {path}: {first_line(error)}") from error
    prefix = re.sub(r"\.(index|data-\d+-of-\d+)$", "", str(path))
    if not Path(f"{prefix}.index").exists():
        raise InputError(
            f"{path} is not a .safetensors file, an .npz file or a TensorFlow checkpoint; "
            "a PyTorch .pt is a pickle, so save its state dict with safetensors first"
        )
    try:
        import tensorflow as tf
    except ImportError:
        raise InputError(f"reading {path} needs TensorFlow: install the tfds extra") from None
    reader = tf.train.load_checkpoint(prefix)
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def load(path: Path) -> Variables:
    """The variables of `I3D(kinetics=True)`, without its last layer."""
    tensors = {}
    for name, value in _read(path).items():
        for pattern, replacement in _FROM_DEEPMIND:
            name = re.sub(pattern, replacement, name)
        if name.endswith(".conv3d.weight"):
            name, value = name.replace("conv3d.weight", "kernel"), value.transpose(2, 3, 4, 1, 0)
        tensors[name] = np.asarray(value if name.endswith("kernel") else value.ravel(), np.float32)

    def joined(parts: tuple[str, ...], kind: str) -> np.ndarray:
        return np.concatenate([tensors[f"{part}.{kind}"] for part in parts], axis=-1)

    params: Variables = {}
    statistics: Variables = {}
    try:
        for unit, parts in _UNITS.items():
            bias = joined(parts, "bn.bias")
            scaled = f"{parts[0]}.bn.weight" in tensors
            scale = joined(parts, "bn.weight") if scaled else np.ones_like(bias)
            params[unit] = {"kernel": joined(parts, "kernel"), "bn": {"bias": bias, "scale": scale}}
            moments = {kind: joined(parts, f"bn.running_{kind}") for kind in ("mean", "var")}
            statistics[unit] = {"bn": moments}
    except (KeyError, ValueError) as error:
        raise InputError(f"{path} is not a whole I3D checkpoint: {first_line(error)}") from error
    stem = params[_STEM[0]]
    if stem["kernel"].shape[-2] == 2:  # A flow checkpoint starts out blind to our raw channel.
        stem["kernel"] = np.pad(stem["kernel"], [(0, 0)] * 3 + [(0, 1), (0, 0)])
    return {"params": params, "batch_stats": statistics}
