"""One condition of the challenge."""

import dataclasses

from dmp_jax.common.errors import InputError
from dmp_jax.common.settings import check, setting

SIZE = 32
MAX_FRAMES = 4096
SIZES = {"train": 20000, "validation": 4000, "test": 20000}
SPLITS = tuple(SIZES)
SPEEDS = {"normal": 1, "fast": 2, "very_fast": 4}
CURVE_POINTS = 326  # The length of each curve in the authors' generator.


@dataclasses.dataclass(frozen=True)
class Condition:
    """What is in a video. An impossible condition raises `InputError`."""

    frames: int = setting(32, "The length of a video.", 2, MAX_FRAMES)
    distractors: int = setting(1, "Dots besides the target, with the decoy.", 1, SIZE * SIZE)
    speed: str = setting("normal", "1, 2 or 4 times the usual step.", of=tuple(SPEEDS))
    encoding: str = setting("mixed", "White dots, or green ones.", of=("mixed", "engineered"))
    motion: str = setting(
        "authors", "The authors' generator, or the paper's text.", of=("authors", "prose")
    )
    variant: str = setting(
        "original", "The paper's, or one that needs tracking.", of=("original", "shortcut_free")
    )

    @property
    def name(self) -> str:
        """For example "t64_d15_normal_mixed"; motion and variant only where not the default."""
        words = [f"t{self.frames}", f"d{self.distractors}", self.speed, self.encoding]
        extra = {self.motion, self.variant} - {Condition.motion, Condition.variant}
        return "_".join(words + sorted(extra))

    def __post_init__(self) -> None:
        """Checks the limits."""
        check(self)
        longest = CURVE_POINTS // SPEEDS[self.speed]
        if self.motion == "authors" and self.frames > longest:
            raise InputError(
                f"the authors' curves hold at most {longest} frames at speed {self.speed}, "
                f"not {self.frames}; motion 'prose' has no such limit"
            )


DISTRACTORS = (1, 6, 15, 26)
LENGTHS = ((32, "normal"), (64, "normal"), (128, "normal"))
PACES = ((32, "fast"), (32, "very_fast"), (64, "fast"))
PAPER = tuple(Condition(t, d, speed) for t, speed in LENGTHS + PACES for d in DISTRACTORS)
SHORTCUT_FREE = tuple(Condition(t, 15, variant="shortcut_free") for t in (32, 64))
