"""Label-free video tracking with Dynamic Memory Prediction."""

import importlib
from typing import TYPE_CHECKING, Any

from dmp_jax.common.config import PRESETS, Config
from dmp_jax.common.errors import InputError, InputWarning

if TYPE_CHECKING:
    from dmp_jax.evaluation.notebook import draw, score
    from dmp_jax.media.video import read_frames
    from dmp_jax.project.project import Project
    from dmp_jax.prompts.masks import read_mask
    from dmp_jax.tracking.model import Output, State, init, step
    from dmp_jax.tracking.networks import Model, load_model
    from dmp_jax.tracking.result import Result
    from dmp_jax.tracking.segmenter import Segmenter
    from dmp_jax.tracking.tracker import Tracker

__version__ = "0.1.0"
__all__ = [
    "PRESETS",
    "Config",
    "InputError",
    "InputWarning",
    "Model",
    "Output",
    "Project",
    "Result",
    "Segmenter",
    "State",
    "Tracker",
    "draw",
    "init",
    "load_model",
    "read_frames",
    "read_mask",
    "score",
    "step",
]

# Imported on first use, so that the command line starts without JAX.
_HOMES = {
    "evaluation.notebook": ("draw", "score"),
    "prompts.masks": ("read_mask",),
    "media.video": ("read_frames",),
    "project.project": ("Project",),
    "tracking.model": ("Output", "State", "init", "step"),
    "tracking.networks": ("Model", "load_model"),
    "tracking.result": ("Result",),
    "tracking.segmenter": ("Segmenter",),
    "tracking.tracker": ("Tracker",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
