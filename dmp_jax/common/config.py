"""The tracker's settings and presets. The defaults are the `accurate` preset."""

import dataclasses
from typing import Any

from dmp_jax.common.errors import InputError, size_of
from dmp_jax.common.settings import check, setting

MIN_TEMPERATURE = 0.007  # Below it, the affinity of a weak match underflows float32.
MAX_OBJECTS = 63
MAX_POINTS = 20000
MAX_PIXELS = 8192 * 4320
DINO_SMALL = "facebook/dinov2-with-registers-small"
IMAGENET = "timm/resnet18.a1_in1k"
DTYPES = ("auto", "bfloat16", "float32")
DTYPE_HELP = "The type of matrix products; auto is bfloat16 where the hardware has it."


@dataclasses.dataclass(frozen=True)
class EncoderConfig:
    """How a frame becomes features."""

    weights: str = setting(
        "distilled",
        "The ResNet: distilled, reconstruction, imagenet, a workdir or a safetensors file.",
    )
    stride: int = setting(8, "Pixels per feature cell.", of=(4, 8))
    dino: str = setting(DINO_SMALL, "A DINOv2 model: a hub name or a folder.")
    dino_share: float = setting(0.6, "DINOv2's share of the similarity; 0 leaves it out.", 0, 1)
    dino_depth: float = setting(0.75, "The share of DINOv2's blocks that is run.", 0, 1)
    dtype: str = setting("auto", DTYPE_HELP, of=DTYPES)


@dataclasses.dataclass(frozen=True)
class MatchingConfig:
    """Equations 1, 2 and 8 to 13."""

    radius: int = setting(18, "Half the side of the search window, in cells.", 1, 256)
    temperature: float = setting(0.015, "Divides the similarities.", MIN_TEMPERATURE)
    rivalry: float = setting(0.4, "How far a key's say is shared among its matches.", 0, 1)
    forward_prediction: bool = setting(False, "Match short-term frames on enhanced features.")
    backward_prediction: bool = setting(False, "Match long-term frames within clusters only.")
    fusion: bool = setting(True, "Blend the prediction branch with the plain one (equation 13).")
    region_size: int = setting(4, "The side of a clustered region, in cells.", 1)
    clusters: int = setting(32, "The most clusters in a frame.", 8, 1024)
    balance: float = setting(0.5, "Lambda of equation 10: features against position.", 0, 1)
    alpha: float = setting(0.2, "The weight of the cluster label in equation 12.", 0)
    zeta: float = setting(0.5, "How far equation 11 pushes clusters apart.", 0)


@dataclasses.dataclass(frozen=True)
class MemoryConfig:
    """Equations 3 to 7."""

    short_term: bool = setting(True, "Keep recent frames; off, only the previous one.")
    long_term: bool = setting(True, "Keep distant frames; off, only the annotated one.")
    short_slots: int = setting(3, "The size of the short-term bank.", 1, 64)
    long_slots: int = setting(2, "The size of the long-term bank, with the annotated frame.", 2, 64)
    eviction: str = setting("fifo", "Which frame a full bank drops.", of=("fifo", "fid"))
    position: str = setting("centroid", "What the beta gate compares.", of=("centroid", "peak"))
    beta: float = setting(0.15, "The largest shift of a short-term frame; the frame spans 1.", 0)
    gamma: float = setting(
        0.85, "The IoU that a frame must exceed to enter long-term memory.", 0, 1
    )
    long_age: int = setting(15, "How many frames old a long-term candidate must be.", 1, 256)
    test_every: int = setting(5, "Frames between long-term candidates.", 1)


@dataclasses.dataclass(frozen=True)
class MaskConfig:
    """How label probabilities become a mask."""

    short_side: int = setting(480, "Frames are tracked at the area of a 16:9 frame this high.", 32)
    edge_aware: bool = setting(True, "Snap mask edges to colour edges; off, enlarge bilinearly.")
    feedback: float = setting(0.3, "The share of the final mask in what memory keeps.", 0, 1)
    foreground_gain: float = setting(1.2, "Favours objects over the background.", 0)


@dataclasses.dataclass(frozen=True)
class IdentityConfig:
    """How objects are lost, told apart and found again."""

    novelty: bool = setting(True, "What matches nothing in memory is background.")
    motion: bool = setting(True, "Favour each object where its motion leads.")
    search: bool = setting(True, "Look for a missing object everywhere in the frame.")


@dataclasses.dataclass(frozen=True)
class Config(IdentityConfig, MaskConfig, MemoryConfig, MatchingConfig, EncoderConfig):
    """Every setting of the tracker. Each part of the code takes only the group that it needs."""


PRESETS = {
    "accurate": Config(),
    "fast": Config(dino_share=0.0),
    "paper": Config(
        weights="reconstruction",
        dino_share=0.0,
        radius=12,
        temperature=0.02,
        rivalry=0.0,
        forward_prediction=True,
        backward_prediction=True,
        short_slots=5,
        long_slots=3,
        eviction="fid",
        position="peak",
        edge_aware=False,
        feedback=0.0,
        foreground_gain=1.0,
        novelty=False,
        motion=False,
        search=False,
    ),
}


def make_config(preset: str = "accurate", **changes: Any) -> Config:
    """A preset, with any of its settings changed."""
    if preset not in PRESETS:
        raise InputError(f"unknown preset {preset!r}: choose from {', '.join(PRESETS)}")
    config = dataclasses.replace(PRESETS[preset], **changes)
    check(config)
    return config


def check_limits(size: tuple[int, ...], objects: int) -> None:
    """Refuses a frame that is too large, or too many objects."""
    if size[0] * size[1] > MAX_PIXELS:
        raise InputError(f"frames of {size_of(size)} exceed the limit of 8192x4320 pixels")
    if objects > MAX_OBJECTS:
        raise InputError(f"{objects} objects exceed the limit of {MAX_OBJECTS}")
