"""`dmp train`."""

from absl import flags

from dmp_jax.common.commands import cluster, options
from dmp_jax.common.commands.dispatch import Command, require
from dmp_jax.common.errors import InputError
from dmp_jax.common.settings import check
from dmp_jax.training.config import (
    FINE_TUNING,
    SHARED_SETTINGS,
    DecoderConfig,
    LoopConfig,
    TaskConfig,
)

_UNUSED = {"adapter": ("adapter", "init"), "refiner": ("adapter", "weights", *SHARED_SETTINGS)}


def _define(values: flags.FlagValues) -> None:
    meaning = "The ResNet, the adapter that tunes it, the masks' decoder or the points' refiner."
    tasks = ["encoder", "adapter", "decoder", "refiner"]
    flags.DEFINE_enum("task", "encoder", tasks, meaning, flag_values=values)
    flags.DEFINE_string("videos", None, "A folder of videos or frame folders.", flag_values=values)
    flags.DEFINE_string("dataset", None, "Or a dataset from `dmp build`.", flag_values=values)
    options.define_data_dir(values)
    flags.DEFINE_string("workdir", None, "The run's folder; a rerun resumes.", flag_values=values)
    options.define_settings(values, LoopConfig())
    options.define_settings(values, TaskConfig())
    options.define_settings(values, DecoderConfig())
    cluster.define(values)


def _refuse_other_task(values: flags.FlagValues) -> None:
    """A flag that the chosen task would ignore is a mistake."""
    other = DecoderConfig if values.task == "encoder" else TaskConfig
    unused = _UNUSED.get(values.task, ())
    for name in (*(options.read_settings(values, other).keys() - {"init"}), *unused):
        if values[name].present and (name in unused or name not in SHARED_SETTINGS):
            raise InputError(f"--{name} does not apply to --task {values.task}")
    if values.init and (values["width"].present or values["distil_width"].present):
        raise InputError("--init keeps the heads that its weights have, so it takes no width")


def _run(values: flags.FlagValues) -> int:
    require(values, "workdir")
    if bool(values.videos) == bool(values.dataset):
        raise InputError("give either --videos or --dataset")
    if values.init and values.task == "encoder":
        for name, value in FINE_TUNING.items():
            values.set_default(name, value)
    task = TaskConfig(**options.read_settings(values, TaskConfig))
    loop = LoopConfig(**options.read_settings(values, LoopConfig))
    decoder = DecoderConfig(**options.read_settings(values, DecoderConfig))
    for config in (task, loop, decoder):
        check(config)
    _refuse_other_task(values)
    cluster.join(values, loop.batch if values.task == "encoder" else 1)

    from dmp_jax.training import run

    dataset = values.dataset or "video_folder"
    places = run.Places(values.workdir, dataset, values.data_dir, values.videos)
    if values.task == "encoder":
        step, flag = run.train_encoder(task, loop, places, values.init), "--weights"
    elif values.task == "refiner":
        step, flag = run.train_refiner(decoder, loop, places), "--refiner"
    else:
        step, flag = (
            run.train_on_clips(values.task, task, decoder, loop, places),
            f"--{values.task}",
        )
    if step < loop.steps:
        return cluster.stopped(step, loop.steps)
    print(f"Trained for {step} steps. Track with {flag} {values.workdir}")
    return 0


COMMAND = Command(
    "Train the tracker's networks on unlabeled video.",
    "train (--videos DIR | --dataset NAME) --workdir DIR [--task NAME] [--steps N]",
    _define,
    _run,
)
