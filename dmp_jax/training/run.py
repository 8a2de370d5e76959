"""From videos or a built dataset to trained weights."""

import sys
from functools import partial
from typing import Any

from dmp_jax.common.errors import InputError
from dmp_jax.common.store import Store
from dmp_jax.data import catalogue, clips, loader
from dmp_jax.training import hosts, loop
from dmp_jax.training.config import LoopConfig, TaskConfig
from dmp_jax.training.task import ReconstructionTask
from dmp_jax.training.workdir import claim


def train_encoder(
    task_config: TaskConfig,
    loop_config: LoopConfig,
    workdir_url: str,
    dataset: str,
    data_dir: str,
    videos: str | None = None,
) -> int:
    """Trains, or resumes, and returns the step reached.

    Args:
        task_config: The task.
        loop_config: The optimiser and the schedule.
        workdir_url: The run's folder.
        dataset: The dataset whose train split is read.
        data_dir: Where it was built.
        videos: If given, a folder from which `dataset` is first built, inside the workdir.
    """
    loop.check_loop(loop_config)
    if videos and not Store(videos).is_folder():
        raise InputError(f"{videos} is not a folder")
    task = ReconstructionTask(task_config)
    with claim(workdir_url) as workdir:
        data = Store(workdir.store.join("data") if videos else data_dir)
        if videos:
            hosts.on_leader(lambda: catalogue.build(dataset, Store(videos), data))
        builder = catalogue.open_dataset(dataset, data)
        print(catalogue.describe(builder), file=sys.stderr)
        if "train" not in builder.info.splits:
            raise InputError(f"{dataset} in {data.url} has no train split")
        lengths = builder.info.metadata["lengths"]["train"]
        short = sum(length <= task_config.references for length in lengths)
        need = f"the {task_config.references + 1} frames of a sample"
        if short == len(lengths):
            raise InputError(f"no clip has {need}: lower --references")
        if short:
            print(f"{short} clips lack {need}, and are not reconstructed.", file=sys.stderr)
        source: Any = builder.as_data_source(split="train")
        sample = partial(clips.sample, task_config)
        batches = partial(loader.batches, source, sample, loop_config.batch, loop_config.seed)
        identity = {"dataset": dataset, "videos": builder.info.metadata["source"]}
        return int(loop.train(task, batches, loop_config, workdir, identity).step)
