"""From videos or a built dataset to trained weights."""

import contextlib
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from dmp_jax.common.errors import InputError
from dmp_jax.common.store import Store
from dmp_jax.data import catalogue, clips, episodes, loader, tracks
from dmp_jax.data.builders import VideoBuilder
from dmp_jax.training import hosts, loop
from dmp_jax.training.adapter_task import AdapterTask
from dmp_jax.training.config import DecoderConfig, LoopConfig, TaskConfig
from dmp_jax.training.decoder_task import DecoderTask
from dmp_jax.training.refiner_task import RefinerTask
from dmp_jax.training.task import ReconstructionTask
from dmp_jax.training.workdir import Workdir, claim


class Places(NamedTuple):
    """Where a run reads and writes.

    Attributes:
        workdir: The run's folder.
        dataset: The dataset whose train split is read.
        data_dir: Where it was built.
        videos: If given, a folder from which `dataset` is first built, inside the workdir.
    """

    workdir: str
    dataset: str
    data_dir: str
    videos: str | None = None


@contextlib.contextmanager
def _opened(places: Places) -> Iterator[tuple[Workdir, VideoBuilder, dict[str, Any]]]:
    """The claimed workdir, the dataset, and what tells that dataset from another."""
    videos = places.videos
    if videos and not Store(videos).is_folder():
        raise InputError(f"{videos} is not a folder")
    with claim(places.workdir) as workdir:
        data = Store(workdir.store.join("data") if videos else places.data_dir)
        if videos:
            hosts.on_leader(lambda: catalogue.build(places.dataset, Store(videos), data))
        builder = catalogue.open_dataset(places.dataset, data)
        print(catalogue.describe(builder), file=sys.stderr)
        if "train" not in builder.info.splits:
            raise InputError(f"{places.dataset} in {data.url} has no train split")
        yield (
            workdir,
            builder,
            {"dataset": places.dataset, "videos": builder.info.metadata["source"]},
        )


def train_encoder(
    task_config: TaskConfig, loop_config: LoopConfig, places: Places, init: str = ""
) -> int:
    """Trains the ResNet, fine-tunes `init` or resumes, and returns the step reached."""
    loop.check_loop(loop_config)
    task = ReconstructionTask(task_config, init)
    with _opened(places) as (workdir, builder, identity):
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
        return int(loop.train(task, batches, loop_config, workdir, identity).step)


def train_on_clips(
    name: str, shared: TaskConfig, config: DecoderConfig, loop_config: LoopConfig, places: Places
) -> int:
    """Trains the "adapter" or the "decoder", or resumes, and returns the step reached."""
    loop.check_loop(loop_config)
    task = AdapterTask(shared, config) if name == "adapter" else DecoderTask(shared, config)
    with _opened(places) as (workdir, builder, identity):
        examples: Any = builder.as_data_source(split="train")
        folder = Path(builder.data_dir).with_name("decoder_clips")
        source = task.corpus(examples, folder, loop_config.seed)
        batches = partial(
            loader.batches, source, episodes.sample, loop_config.batch, loop_config.seed
        )
        return int(loop.train(task, batches, loop_config, workdir, identity).step)


def train_refiner(config: DecoderConfig, loop_config: LoopConfig, places: Places) -> int:
    """Trains the points' refiner, or resumes, and returns the step reached."""
    loop.check_loop(loop_config)
    task = RefinerTask(config)
    with _opened(places) as (workdir, builder, identity):
        examples: Any = builder.as_data_source(split="train")
        folder = Path(builder.data_dir).with_name("refiner_clips")
        source = tracks.Corpus(examples, folder, config.clips, loop_config.seed)
        batches = partial(
            loader.batches, source, tracks.sample, loop_config.batch, loop_config.seed
        )
        return int(loop.train(task, batches, loop_config, workdir, identity).step)
