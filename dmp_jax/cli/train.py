"""`dmp train`."""

from absl import flags

from dmp_jax.common.commands import cluster, options
from dmp_jax.common.commands.dispatch import Command, require
from dmp_jax.common.errors import InputError
from dmp_jax.common.settings import check
from dmp_jax.training.config import LoopConfig, TaskConfig


def _define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("videos", None, "A folder of videos or frame folders.", flag_values=values)
    flags.DEFINE_string("dataset", None, "Or a dataset from `dmp build`.", flag_values=values)
    options.define_data_dir(values)
    flags.DEFINE_string("workdir", None, "The run's folder; a rerun resumes.", flag_values=values)
    options.define_settings(values, LoopConfig())
    options.define_settings(values, TaskConfig())
    cluster.define(values)


def _run(values: flags.FlagValues) -> int:
    require(values, "workdir")
    if bool(values.videos) == bool(values.dataset):
        raise InputError("give either --videos or --dataset")
    task = TaskConfig(**options.read_settings(values, TaskConfig))
    loop = LoopConfig(**options.read_settings(values, LoopConfig))
    check(task)
    check(loop)
    cluster.join(values)

    from dmp_jax.training.run import train_encoder

    dataset = values.dataset or "video_folder"
    step = train_encoder(task, loop, values.workdir, dataset, values.data_dir, values.videos)
    if step < loop.steps:
        return cluster.stopped(step, loop.steps)
    print(f"Trained for {step} steps. Track with --weights {values.workdir}")
    return 0


COMMAND = Command(
    "Train the ResNet on unlabeled video.",
    "train (--videos DIR | --dataset NAME) --workdir DIR [--steps N]",
    _define,
    _run,
)
