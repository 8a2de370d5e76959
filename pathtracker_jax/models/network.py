"""A trained network: its file, and its answers for any number of videos."""

import dataclasses
import functools
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import UInt8

from dmp_jax.common import devices, weightfile
from dmp_jax.common.errors import InputError
from dmp_jax.common.weightfile import Variables
from pathtracker_jax.condition import SIZE
from pathtracker_jax.models.answer import Answer
from pathtracker_jax.models.i3d import I3D
from pathtracker_jax.models.motion import MotionTracker

Module = I3D | MotionTracker

SHIPPED = "motion"
_PACKAGE = "pathtracker_jax"
_SHAPE = {"i3d": ("width", "inputs", "kinetics"), "motion": ("hidden",)}
_FRAMES_PER_CALL = {"cpu": 2048, "accelerator": 16384}


def initial_variables(module: Module, key: jax.Array) -> Variables:
    """Random weights. They suit clips of any length."""
    return dict(module.init(key, jnp.zeros((1, 2, SIZE, SIZE, 3), jnp.uint8)))


@functools.cache
def _mapped(module: Module) -> Callable:
    return jax.pmap(module.apply, in_axes=(None, 0), devices=jax.local_devices())


@dataclasses.dataclass(frozen=True)
class Network:
    """A module, its weights, and the settings of the run that trained them."""

    module: Module
    variables: Variables
    run: dict[str, Any]

    @property
    def kind(self) -> str:
        """Which model it is: "i3d" or "motion"."""
        return "i3d" if isinstance(self.module, I3D) else "motion"

    @staticmethod
    def batch_size(frames: int) -> int:
        """How many videos of this length are worked on at once."""
        budget = _FRAMES_PER_CALL["cpu" if jax.default_backend() == "cpu" else "accelerator"]
        return max(1, budget // frames) * jax.local_device_count()

    def __call__(self, videos: UInt8[np.ndarray, "N T 32 32 3"]) -> Answer:
        """The answers, as NumPy arrays, from all local devices. One compilation serves any N."""
        size, answers = self.batch_size(videos.shape[1]), []
        for start in range(0, len(videos), size):
            batch = np.asarray(videos[start : start + size])
            padded = np.resize(batch, (size, *batch.shape[1:])) if len(batch) < size else batch
            split = padded.reshape(jax.local_device_count(), -1, *batch.shape[1:])
            answers.append(_mapped(self.module)(self.variables, split))

        def join(*parts: jax.Array) -> np.ndarray:
            return np.concatenate([row for x in parts for row in np.asarray(x)])[: len(videos)]

        return jax.tree.map(join, *answers)

    def serialise(self) -> bytes:
        """The file that `load` reads."""
        shape = {name: getattr(self.module, name) for name in _SHAPE[self.kind]}
        header = {"model": self.kind, "shape": shape, "run": self.run}
        return weightfile.serialise(_PACKAGE, header, self.variables)


def load(source: str = SHIPPED) -> Network:
    """Loads the shipped motion tracker, a training workdir or a safetensors file."""
    devices.use_compilation_cache()
    if source == SHIPPED:
        path = Path(str(resources.files(_PACKAGE) / "weights" / f"{SHIPPED}.safetensors"))
    else:
        path = weightfile.locate(source)
    header, variables = weightfile.read(path, _PACKAGE)
    if header is None:
        raise InputError(f"{path} was not written by `pathtracker train`")
    module: Module
    if header["model"] == "i3d":
        module = I3D(**header["shape"], dtype=devices.product_dtype("auto"))
    else:
        module = MotionTracker(**header["shape"])
    weightfile.check(path, variables, functools.partial(initial_variables, module), header["model"])
    return Network(module, jax.device_put(variables), header["run"])
