"""Training settings, and the recipe that each model starts from."""

import dataclasses
from typing import Any, NamedTuple

from dmp_jax.common.config import DTYPE_HELP, DTYPES
from dmp_jax.common.errors import InputError
from dmp_jax.common.settings import check, setting
from dmp_jax.training.config import LoopConfig
from pathtracker_jax.condition import SIZES, Condition


@dataclasses.dataclass(frozen=True)
class TaskConfig:
    """The network, and how it draws its videos."""

    model: str = setting("i3d", "The network; it sets the other defaults.", of=("i3d", "motion"))
    width: float = setting(1.0, "Scales the channels of the hidden layers.", of=(0.25, 1.0, 4.0))
    inputs: str = setting("rgb", "What I3D reads.", of=("rgb", "flow"))
    kinetics: str = setting("", "A Kinetics checkpoint for I3D to start from.")
    l2: float = setting(4e-5, "The weight of half the kernels' squared norm in the loss.", 0)
    train_size: int = setting(SIZES["train"], "Videos to train on; 0 never repeats one.", 0, 10**8)
    mixture: bool = setting(False, "Train on all speeds, encodings and variants, mostly positives.")
    dtype: str = setting("auto", DTYPE_HELP, of=DTYPES)

    def __post_init__(self) -> None:
        """Checks the limits."""
        check(self)
        if self.model == "motion" and (self.kinetics or self.inputs != "rgb"):
            raise InputError("kinetics and inputs are settings of I3D, not of the motion tracker")
        if self.kinetics and self.width != 1:
            raise InputError(f"a Kinetics checkpoint has width 1, not {self.width:g}")


class Run(NamedTuple):
    """All the settings of a training run."""

    condition: Condition
    task: TaskConfig
    loop: LoopConfig

    def settings(self) -> dict[str, Any]:
        """The same, by name."""
        return {name: x for part in self for name, x in dataclasses.asdict(part).items()}

    def changed(self, **changes: Any) -> "Run":
        """The run with some of its settings changed."""
        parts: list[Any] = [
            dataclasses.replace(part, **{k: v for k, v in changes.items() if hasattr(part, k)})
            for part in self
        ]
        check(parts[-1])
        return Run(*parts)


RECIPES = {
    "i3d": Run(
        Condition(),
        TaskConfig(),
        LoopConfig(steps=3125, batch=64, optimiser="adam", learning_rate=3e-4, weight_decay=0.0),
    ),
    "motion": Run(
        Condition(frames=32, distractors=26),
        TaskConfig("motion", l2=0.0, train_size=0, mixture=True),
        LoopConfig(steps=5000, batch=64, learning_rate=3e-3, weight_decay=0.01),
    ),
}
