"""One condition of the challenge."""

import dataclasses

from dmp_jax.errors import InputError
from dmp_jax.settings import check, setting

SIZE = 32
SPLITS = ("train", "validation", "test")
SPEEDS = {"normal": 1, "fast": 2, "very_fast": 4}
CURVE_POINTS = 326  # The length of each curve in the authors' generator.


@dataclasses.dataclass(frozen=True)
class Condition:
    """What is in a video. An impossible condition raises `InputError`."""

    frames: int = setting(32, "The length of a video.", 2, 4096)
    distractors: int = setting(1, "Dots besides the target, with the decoy.", 1, SIZE * SIZE)
    speed: str = setting("normal", "1, 2 or 4 times the usual step.", of=tuple(SPEEDS))
    encoding: str = setting("mixed", "White dots, or green ones.", of=("mixed", "engineered"))
    motion: str = setting(
        "authors", "The authors' generator, or the paper's text.", of=("authors", "prose")
    )

    def __post_init__(self) -> None:
        """Checks the limits."""
        check(self)
        longest = CURVE_POINTS // SPEEDS[self.speed]
        if self.motion == "authors" and self.frames > longest:
            raise InputError(
                f"the authors' curves hold at most {longest} frames at speed {self.speed}, "
                f"not {self.frames}; motion 'prose' has no such limit"
            )
