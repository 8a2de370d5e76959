"""Trains a network on generated videos, a built dataset or files."""

import functools
import hashlib
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

from dmp_jax.common.errors import InputError
from dmp_jax.common.store import Store
from dmp_jax.training import loop
from dmp_jax.training.step import Batch
from dmp_jax.training.workdir import claim
from pathtracker_jax.data import files
from pathtracker_jax.experiments.config import Run
from pathtracker_jax.experiments.task import AnswerTask

Batches = Callable[[int], Iterator[Batch]]


def numbers(run: Run, step: int) -> Iterator[Batch]:
    """This host's video numbers from `step` on: a fixed set, shuffled each epoch, or ever new."""
    size, batch = run.task.train_size, run.loop.batch

    @functools.lru_cache(2)
    def order(epoch: int) -> np.ndarray:
        return np.random.default_rng((run.loop.seed, epoch)).permutation(size)

    for start in itertools.count(step * batch, batch):
        ours = range(start + jax.process_index(), start + batch, jax.process_count())
        picked = [order(i // size)[i % size] for i in ours] if size else ours
        yield {"numbers": np.array(picked, np.int32)}


def _stored(run: Run, source: Any, key: str) -> Batches:
    def read(step: int) -> Iterator[Batch]:
        for batch in numbers(run.changed(train_size=size), step):
            examples = [source[i] for i in batch["numbers"].tolist()]
            videos, labels = (np.stack([x[name] for x in examples]) for name in (key, "label"))
            yield {"videos": videos, "labels": labels.astype(np.int32)}

    size = min(run.task.train_size or len(source), len(source))
    return read


def _from_files(run: Run, path: str) -> tuple[Batches, str]:
    examples = itertools.islice(files.read_videos(Store(path).pull()), run.task.train_size or None)
    source: list[Any] = [{"video": x.video, "label": files.label_of(x, path)} for x in examples]
    digest = hashlib.sha256()
    for example in source:
        if len(example["video"]) != len(source[0]["video"]):
            raise InputError(f"the videos of {path} differ in length, so they cannot be batched")
        digest.update(example["video"].tobytes() + bytes([example["label"]]))
    return _stored(run, source, "video"), digest.hexdigest()[:16]


def _from_dataset(run: Run, data_dir: str) -> tuple[Batches, str]:
    from dmp_jax.common.threads import read_ahead
    from pathtracker_jax.data import builder

    wanted = builder.config(run.condition, run.task.inputs)
    source = builder.open_dataset(wanted, Store(data_dir)).as_data_source(split="train")
    read = _stored(run, source, "flow" if run.task.inputs == "flow" else "video")
    return lambda step: read_ahead(read(step)), wanted.name


def train(run: Run, workdir: str, videos: str | None = None, data_dir: str | None = None) -> int:
    """Trains, or resumes, and returns the step reached.

    Args:
        run: The settings.
        workdir: The run's folder.
        videos: Labelled files to train on, in place of generated videos.
        data_dir: Or the folder in which the condition's dataset was built.
    """
    loop.check_loop(run.loop)
    if run.task.mixture and (videos or data_dir):
        raise InputError("a mixture is generated: add --nomixture to train on stored videos")
    task = AnswerTask(run)
    batches: Batches = partial(numbers, run)
    identity = "generated"
    if videos:
        batches, identity = _from_files(run, videos)
    elif data_dir:
        batches, identity = _from_dataset(run, data_dir)
    with claim(workdir) as folder:
        return int(loop.train(task, batches, run.loop, folder, {"videos": identity}).step)
