"""The tracker's settings and presets. The defaults are the `accurate` preset."""

import dataclasses
import warnings
from typing import Any

from dmp_jax.common.errors import InputError, InputWarning, size_of
from dmp_jax.common.settings import check, setting

MIN_TEMPERATURE = 0.007  # Below it, the affinity of a weak match underflows float32.
MAX_OBJECTS = 63
MAX_POINTS = 20000
MAX_PIXELS = 8192 * 4320
DINO_SMALL = "facebook/dinov2-with-registers-small"
SAM_TINY = "facebook/sam2.1-hiera-tiny"
IMAGENET = "timm/resnet18.a1_in1k"
DTYPES = ("auto", "bfloat16", "float32")
DTYPE_HELP = "The type of matrix products; auto is bfloat16 where the hardware has it."


@dataclasses.dataclass(frozen=True)
class EncoderConfig:
    """How a frame becomes features."""

    weights: str = setting(
        "distilled",
        "The ResNet: distilled, two_branch, reconstruction, imagenet, a workdir or a safetensors "
        "file.",
    )
    stride: int = setting(8, "Pixels per feature cell, for points, boxes and `paper`.", of=(4, 8))
    dino: str = setting(DINO_SMALL, "A DINOv2 model: a hub name or a folder.")
    dino_share: float = setting(0.6, "DINOv2's share of the similarity; 0 leaves it out.", 0, 1)
    dino_depth: float = setting(0.75, "The share of DINOv2's blocks that is run.", 0, 1)
    dtype: str = setting("auto", DTYPE_HELP, of=DTYPES)


@dataclasses.dataclass(frozen=True)
class MaskConfig:
    """How masks are found, and in how much detail."""

    decoder: str = setting(
        "shipped",
        "The network that draws masks: shipped, a workdir or a safetensors file; or none, to copy "
        "labels across whole frames as the paper does.",
    )
    adapter: str = setting(
        "shipped", "A learned map on the features of windows: shipped, none, a workdir or a file."
    )
    short_side: int = setting(
        480,
        "The level of detail, as the height of a 16:9 frame. More is finer and slower.",
        32,
        4320,
    )
    window: float = setting(
        0.8, "The size at which each object's window is seen, as a share of short_side.", 0.1, 1
    )


@dataclasses.dataclass(frozen=True)
class PointConfig:
    """How points are found."""

    refiner: str = setting(
        "shipped",
        "The network that places points: shipped, a workdir or a safetensors file; or none, to "
        "match the features of every frame as the paper does.",
    )
    match_every: int = setting(
        3, "Frames between matches of whole-frame features, which find lost points.", 1, 1000
    )


@dataclasses.dataclass(frozen=True)
class SegmenterConfig:
    """How clicks and boxes become masks. Tracking itself does not depend on it."""

    segmenter: str = setting(
        "sam",
        "What draws a mask from clicks or a box: SAM 2.1, which learned from labels, or the "
        "tracker's own features, which take boxes only.",
        of=("sam", "features"),
    )
    sam: str = setting(SAM_TINY, "A SAM 2.1 model: a hub name or a folder.")


@dataclasses.dataclass(frozen=True)
class BankConfig:
    """Long-term memory."""

    long_term: bool = setting(True, "Remember distant frames; off, only the one that you marked.")
    long_slots: int = setting(3, "How many such frames are kept, with the marked one.", 2, 64)
    gamma: float = setting(0.7, "The estimated IoU that a frame needs to be remembered.", 0, 1)


@dataclasses.dataclass(frozen=True)
class MatchingConfig:
    """The paper's equations 1, 2 and 8 to 13."""

    radius: int = setting(16, "paper: how far a cell looks for its match, in cells.", 1, 256)
    temperature: float = setting(0.025, "paper: the softmax's; lower is sharper.", MIN_TEMPERATURE)
    rivalry: float = setting(0.4, "paper: how far a key's say is shared among its matches.", 0, 1)
    chroma_toll: float = setting(40.0, "paper: the logit that 50 Lab units of chroma cost.", 0, 100)
    forward_prediction: bool = setting(True, "paper: match recent frames on enhanced features.")
    backward_prediction: bool = setting(True, "paper: match distant frames within clusters only.")
    fusion: bool = setting(True, "paper: blend those predictions with plain matching (eq. 13).")
    region_size: int = setting(4, "paper: the side of a clustered region, in cells.", 1)
    clusters: int = setting(32, "paper: the most clusters in a frame.", 8, 1024)
    balance: float = setting(0.5, "paper: features against position in clusters (eq. 10).", 0, 1)
    alpha: float = setting(0.2, "paper: the weight of a cluster's label in features (eq. 12).", 0)
    zeta: float = setting(0.5, "paper: how far clusters are pushed apart (eq. 11).", 0)


@dataclasses.dataclass(frozen=True)
class MemoryConfig(BankConfig):
    """The paper's equations 3 to 7."""

    short_term: bool = setting(True, "paper: remember recent frames; off, only the previous one.")
    short_slots: int = setting(5, "paper: how many recent frames are kept.", 1, 64)
    spacing: int = setting(2, "paper: frames between those that short-term memory keeps.", 1)
    anchor_weight: float = setting(5.0, "paper: how much more the marked frame's votes count.", 0)
    toll: float = setting(0.25, "paper: what a match loses from its logit for each cell moved.", 0)
    foreground_gain: float = setting(1.5, "paper: favours objects in the mask that is drawn.", 0)
    eviction: str = setting(
        "fid",
        "paper: a full memory drops its oldest frame, or its least similar.",
        of=("fifo", "fid"),
    )
    position: str = setting(
        "centroid",
        "paper: beta applies to the objects' centroids or the features' peak.",
        of=("centroid", "peak"),
    )
    beta: float = setting(0.15, "paper: skip recent frames that moved more; the frame spans 1.", 0)
    long_age: int = setting(15, "paper: the age in frames at which one counts as distant.", 1, 256)
    test_every: int = setting(5, "paper: frames between candidates for long-term memory.", 1)


@dataclasses.dataclass(frozen=True)
class Config(MemoryConfig, MatchingConfig, SegmenterConfig, PointConfig, MaskConfig, EncoderConfig):
    """Every setting of the tracker. Each part of the code takes only the group that it needs."""

    @property
    def windowed(self) -> bool:
        """Whether each object is followed in a window and drawn by the decoder."""
        return self.decoder != "none"


def _names(*groups: type) -> set[str]:
    return {field.name for group in groups for field in dataclasses.fields(group)}


PAPER_SETTINGS = sorted(_names(MatchingConfig, MemoryConfig) - _names(BankConfig))
PRESETS = {
    "accurate": Config(),
    "fast": Config(dino_share=0.0, segmenter="features"),
    "paper": Config(
        weights="two_branch",
        dino_share=0.0,
        decoder="none",
        refiner="none",
        gamma=0.85,
        segmenter="features",
    ),
}


def make_config(preset: str = "accurate", **changes: Any) -> Config:
    """A preset, with any of its settings changed."""
    if preset not in PRESETS:
        raise InputError(f"unknown preset {preset!r}: choose from {', '.join(PRESETS)}")
    if unknown := sorted({*changes} - _names(Config)):
        raise InputError(f"there is no setting {unknown[0]!r}")
    config = dataclasses.replace(PRESETS[preset], **changes)
    check(config)
    if config.windowed and (idle := ", ".join(x for x in PAPER_SETTINGS if x in changes)):
        message = f"{idle}: no effect unless the preset is paper or the decoder is none"
        warnings.warn(message, InputWarning, stacklevel=2)
    return config


def check_limits(size: tuple[int, ...], objects: int) -> None:
    """Refuses a frame that is too large, or too many objects."""
    if size[0] * size[1] > MAX_PIXELS:
        raise InputError(f"frames of {size_of(size)} exceed the limit of 8192x4320 pixels")
    if objects > MAX_OBJECTS:
        raise InputError(f"{objects} objects exceed the limit of {MAX_OBJECTS}")
