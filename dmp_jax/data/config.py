"""The settings of the sampler, apart from it so that `--help` loads no image library."""

import dataclasses

from dmp_jax.common.settings import setting


@dataclasses.dataclass(frozen=True)
class ClipConfig:
    """How a training sample is drawn from a clip."""

    references: int = setting(1, "Frames from which the target is reconstructed.", 1, 16)
    crop: int = setting(224, "The side of a training crop; a multiple of 16.", 32, 1024)
    min_gap: float = setting(0.1, "The least time between frames, in seconds.", 0)
    max_gap: float = setting(0.5, "The most time between frames, in seconds.", 0)
    jitter: float = setting(1.0, "How much crop and lighting vary within a sample.", 0, 4)
    channels: str = setting("ab", "The chroma channels that may be hidden.", of=("ab", "a"))
    full_colour: float = setting(0.3, "The share of samples that hide nothing.", 0, 0.9)
