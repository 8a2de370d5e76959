"""Small inputs that several tests share."""

import contextlib
import json
from fractions import Fraction
from urllib.parse import quote, unquote

import fsspec
import numpy as np
import safetensors.numpy
from fsspec.spec import AbstractFileSystem
from PIL import Image

from dmp_jax.data import demo
from dmp_jax.media.frames import Frame
from dmp_jax.media.movie import VideoWriter

# Tracks the demo scene at 144x256, its own size, so that all tests share one compilation.
SMALL = {"short_side": 144}
SMALL_FLAGS = ("--preset", "fast", "--short_side", "144")


def scene(frames=6, height=144, seed=0):
    """The start of the demo clip: (frames, masks)."""
    clip = demo.render(48, height, seed)
    return tuple(map(np.stack, zip(*(next(clip) for _ in range(frames)), strict=True)))


def unit_noise(rng, *shape):
    x = rng.normal(size=shape).astype(np.float32)
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


def write_frames(folder, frames, suffix="png"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames):
        Image.fromarray(frame).save(folder / f"{number:05d}.{suffix}")
    return folder


def write_video(path, frames, milliseconds=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    times = [Fraction(t, 1000) for t in milliseconds or range(0, 100 * len(frames), 100)]
    writer = VideoWriter(path, Frame(0, "", times[0], frames[0]), Fraction(10), Fraction(1, 1000))
    with contextlib.closing(writer):
        for frame, time in zip(frames, times, strict=True):
            writer.write(frame, time)
    return path


def write_tiny_dino(folder, width=16, layers=2):
    """A random DINOv2 in the published layout."""
    shapes = {"layernorm": (width,), "embeddings.patch_embeddings.projection": (width, 3, 14, 14)}
    rng, tensors = np.random.default_rng(0), {}
    for i in range(layers):
        block = {"norm1": (width,), "norm2": (width,), "attention.output.dense": (width, width)}
        block |= {f"attention.attention.{n}": (width, width) for n in ("query", "key", "value")}
        block |= {"mlp.fc1": (4 * width, width), "mlp.fc2": (width, 4 * width)}
        shapes |= {f"encoder.layer.{i}.{name}": shape for name, shape in block.items()}
        tensors |= {f"encoder.layer.{i}.layer_scale{k}.lambda1": np.ones(width) for k in (1, 2)}
    for name, shape in shapes.items():
        tensors[f"{name}.weight"] = (len(shape) == 1) + 0.05 * rng.normal(size=shape)
        tensors[f"{name}.bias"] = np.zeros(shape[0])
    for name, count in (("cls_token", 1), ("register_tokens", 2), ("position_embeddings", 17)):
        tensors[f"embeddings.{name}"] = 0.05 * rng.normal(size=(1, count, width))
    tensors = {name: x.astype(np.float32) for name, x in tensors.items()}
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    config = {"model_type": "dinov2_with_registers", "num_register_tokens": 2, "patch_size": 14}
    config |= {"hidden_size": width, "num_attention_heads": 2, "num_hidden_layers": layers}
    (folder / "config.json").write_text(json.dumps(config | {"image_size": 56}))
    return folder


def mount_bucket(folder):
    """Serves gs:// from `folder`: whole objects under flat keys, with no folders and no renames."""
    folder.mkdir(exist_ok=True)

    class Bucket(AbstractFileSystem):
        protocol, cachable = "gs", False

        def ls(self, path, detail=True, **_):
            path, found = self._strip_protocol(path), {}
            for file in folder.iterdir():
                key = unquote(file.name)
                if key == path or key.startswith(f"{path}/") or not path:
                    depth = path.count("/") + 2 if path else 1
                    name = "/".join(key.split("/")[:depth])
                    kind = "file" if name == key else "directory"
                    found[name] = {"name": name, "type": kind, "size": file.stat().st_size}
            if not found:
                raise FileNotFoundError(path)
            return list(found.values()) if detail else list(found)

        def _open(self, path, mode="rb", **_):
            file = (folder / quote(path, safe="")).open(mode)
            file.size = self.size(path)
            return file

        def _rm(self, path):
            (folder / quote(path, safe="")).unlink(missing_ok=True)

    fsspec.register_implementation("gs", Bucket, clobber=True)
    return folder
