"""Training settings. `launch/*.flags` holds the recipes that differ from the defaults."""

import dataclasses

from dmp_jax.common.config import DINO_SMALL, DTYPE_HELP, DTYPES, MIN_TEMPERATURE
from dmp_jax.common.settings import setting
from dmp_jax.data.config import ClipConfig

SHARED_SETTINGS = (
    "crop",
    "teacher",
    "dtype",
)  # Of `TaskConfig`: the decoder's task reads them too.
FINE_TUNING = {"steps": 500, "learning_rate": 1e-4}  # The defaults for an encoder with `init`.


@dataclasses.dataclass(frozen=True)
class LoopConfig:
    """The optimiser and the schedule."""

    steps: int = setting(6000, "Optimiser steps; the learning rate decays over them.", 1)
    batch: int = setting(8, "Examples per step, over all devices.", 1)
    optimiser: str = setting("muon", "Muon treats kernels; Adam the rest.", of=("muon", "adam"))
    learning_rate: float = setting(1.5e-3, "The peak of the cosine schedule.", 0)
    warmup: float = setting(0.02, "The share of the steps over which the rate rises.", 0, 0.5)
    weight_decay: float = setting(0.05, "Decoupled decay of the kernels.", 0)
    seed: int = setting(0, "Fixes the initial weights and the data.", 0, 2**31 - 1)
    save_minutes: float = setting(5.0, "Time between checkpoints.", 0)
    log_every: int = setting(20, "Steps between points on the TensorBoard curves.", 1)


@dataclasses.dataclass(frozen=True)
class TaskConfig(ClipConfig):
    """The self-supervised task."""

    two_branch: bool = setting(False, "Train through the fused branches of equation 13.")
    stride: int = setting(8, "Pixels per feature cell.", of=(4, 8))
    radius: int = setting(6, "Half the side of the search window, in cells.", 1, 256)
    temperature: float = setting(0.05, "Divides the similarities.", MIN_TEMPERATURE)
    width: int = setting(64, "Channels of the head that reconstruction trains.", 8, 1024)
    distil: float = setting(1.0, "The weight of the distillation loss; 0 leaves DINOv2 out.", 0)
    distil_width: int = setting(128, "Channels of the head that distillation trains.", 8, 1024)
    teacher: str = setting(DINO_SMALL, "The DINOv2 to distil: a hub name or a folder.")
    dtype: str = setting("auto", DTYPE_HELP, of=DTYPES)


@dataclasses.dataclass(frozen=True)
class DecoderConfig:
    """The tasks that learn from made-up clips: the adapter's, decoder's and refiner's."""

    clips: int = setting(1200, "adapter, decoder, refiner: how many clips to make up.", 1)
    weights: str = setting("distilled", "adapter, decoder: the ResNet that encodes those clips.")
    adapter: str = setting("shipped", "decoder: the adapter; shipped, none, a workdir or a file.")
    init: str = setting(
        "",
        "encoder, decoder, refiner: weights to fine-tune; shipped, a workdir or a file. The "
        + "encoder then takes {steps} steps at a rate of {learning_rate} by default.".format(
            **FINE_TUNING
        ),
    )
