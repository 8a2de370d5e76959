"""All that depends on the hardware: tests, speed, training at full size, scores and Table 1.

Run the same command again for as long as it exits with status 75. It writes OUT/report.md.
"""

import os
import sys
from pathlib import Path

import steps
from absl import app, flags

from dmp_jax.common.commands.cluster import STOPPED

STAGES = ("tests", "speed", "train", "score", "pathtracker")
VIDEOS = flags.DEFINE_string("videos", None, "The unlabeled videos to train on.", required=True)
DAVIS = flags.DEFINE_string("davis", None, "The dataset to score on.", required=True)
SPLIT = flags.DEFINE_string("split", "val", "Its sequences.")
OUT = flags.DEFINE_string("out", None, "The folder for the weights and results.", required=True)
MINUTES = flags.DEFINE_float("minutes", 10, "The longest that this start takes; 0 for no limit.", 0)
CHOSEN = flags.DEFINE_multi_enum("stage", STAGES, STAGES, "Run only this; it may be repeated.")
TOY = flags.DEFINE_bool("toy", False, "Rehearse at sizes that a CPU gets through.")

_HERE = Path(__file__).resolve().parent
_DMP, _PATHTRACKER = ([sys.executable, "-m", x] for x in ("dmp_jax", "pathtracker_jax"))
_SAVING = 0.1  # The share of the time that is left for the last step to save.
_SPEED = "kernels headline on_device starts evaluation training generator i3d flow predict"
# What each recipe in `launch/` takes at full size, and at toy size.
_RECIPES = {
    "distilled": ("--steps=20000 --batch=32 --crop=256", "--crop=32"),
    "two_branch": ("--steps=50000 --batch=32 --crop=256", "--crop=32"),
    "adapter": ("", "--crop=64 --clips=2"),
    "decoder": ("--steps=30000 --batch=16 --clips=8000", "--crop=64 --clips=2"),
    "refiner": ("--steps=60000 --batch=32 --clips=20000", "--clips=2"),
}


def _sized(full: str, toy: str) -> list[str]:
    return (toy if TOY.value else full).split()


def tests(_: Path) -> steps.Steps:
    """A step for each folder, and one for the files beside them."""
    root, pytest = _HERE.parent / "tests", [sys.executable, "-m", "pytest", "-q"]
    folders = sorted(x for x in root.iterdir() if any(x.rglob("test_*.py")))
    groups = {x.name: [x] for x in folders} | {"rest": sorted(root.glob("test_*.py"))}
    return {f"tests_{x}": pytest + paths + _sized("", "--co") for x, paths in groups.items()}


def speed(_: Path) -> steps.Steps:
    """The scripts beside this one, in parts that each fit into a start."""

    def script(name: str, *words: object, toy: str = "") -> list[object]:
        return [sys.executable, _HERE / f"{name}.py", *words, *_sized("", toy)]

    small = "--long=8 --short=6 --batch=2 --crop=64"
    parts = {x: [f"--parts={x}"] for x in _SPEED.split()}
    parts |= {x: ["--parts=inputs", f"--presets={x}"] for x in ("accurate", "fast", "paper")}
    return {f"speed_{name}": script("speed", *x, toy=small) for name, x in parts.items()} | {
        "speed_points": script("points", "speed"),
        "speed_exports": script("jobs", "--parts=exports", toy="--frames=4"),
        "speed_batch": script("jobs", "--parts=batch", toy="--clip_frames=2"),
        "speed_studio": script("studio", toy="--frames=250"),
        "memory": script("memory", toy="--height=32"),
    }


def train(out: Path) -> steps.Steps:
    """Each shipped file's recipe. The adapter and the decoder learn on the new encoder."""
    data, encoder = ["--data_dir", out / "data"], ["--weights", out / "distilled"]
    reads = {"adapter": encoder, "decoder": [*encoder, "--adapter", out / "adapter"]}
    plan = {"dataset": [*_DMP, "build", "video_folder", "--source", VIDEOS.value, *data]}
    for name, (full, toy) in _RECIPES.items():
        plan[f"train_{name}"] = [
            *(*_DMP, "train", "--flagfile", _HERE.parent / f"launch/{name}.flags"),
            *("--dataset", "video_folder", *data, "--workdir", out / name, *reads.get(name, ())),
            *_sized(full, f"--steps=2 --batch=2 {toy}"),
        ]
    return plan


def score(out: Path) -> steps.Steps:
    """Each preset on its shipped weights and on the new ones, and the paper's ablations."""
    windowed = [f"--{x}={out / x}" for x in ("adapter", "decoder")]
    trained = dict.fromkeys(("accurate", "fast"), (f"--weights={out / 'distilled'}", *windowed))
    trained["paper"] = (f"--weights={out / 'two_branch'}",)
    data = ["--root", DAVIS.value, "--split", SPLIT.value, *_sized("", "--short_side=48")]
    jobs = {
        f"{preset}_{origin}": ["evaluate", "davis", "--preset", preset, *weights]
        for preset, new in trained.items()
        for origin, weights in (("shipped", ()), ("trained", new))
    }
    jobs["ablation"] = ["ablate", *trained["paper"], *_sized("", "--studies=eviction")]
    return {
        f"score_{name}": [*_DMP, *words, *data, "--out", out / "scores" / name, "--overwrite"]
        for name, words in jobs.items()
    }


def pathtracker(out: Path) -> steps.Steps:
    """Table 1, with one setting of the optimiser and 30 of the paper's 1,000 epochs."""
    grid = "--tables=1", "--learning_rates=3e-4", "--weight_decays=4e-5"
    toy = "--epochs=1 --batch=2 --train_size=2 --validation_size=2 --test_size=2"
    sizes = _sized("--epochs=30", f"{toy} --frames=32 --distractors=1 --encoding=mixed")
    sweep, tables = out / "sweep", ["--out", out / "tables", "--overwrite"]
    return {
        "pathtracker_sweep": [*_PATHTRACKER, "sweep", "--workdir", sweep, *grid, *sizes],
        "pathtracker_report": [*_PATHTRACKER, "report", sweep, *tables],
    }


def main(_: list[str]) -> int:
    """Goes on with the chosen stages, and reports on all of them."""
    out = Path(OUT.value).resolve()
    # PyTorch, JAX and the commands that the benchmarks start all share the device.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    stages = {stage.__name__: stage(out) for stage in (tests, speed, train, score, pathtracker)}
    chosen, every = (
        {name: words for stage in STAGES if stage in some for name, words in stages[stage].items()}
        for some in (CHOSEN.value, STAGES)
    )
    steps.run(chosen, out / "steps", 60 * MINUTES.value * (1 - _SAVING) or None)
    (out / "report.md").write_text(steps.report(every, out / "steps"))
    reached = [steps.status(out / "steps", name) for name in chosen]
    waiting, failed = reached.count(steps.WAITING), reached.count(steps.FAILED)
    print(f"Of {len(chosen)} steps, {waiting} wait and {failed} failed. See {out / 'report.md'}")
    return STOPPED if waiting else int(failed > 0)


if __name__ == "__main__":
    app.run(main)
