"""The TFDS dataset, with a config for each condition of the paper. It needs no TensorFlow."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from dmp_jax.common.errors import InputError
from dmp_jax.common.store import Store
from dmp_jax.data import catalogue
from dmp_jax.data.builders import RecordBuilder
from pathtracker_jax import flow
from pathtracker_jax.condition import PAPER, SHORTCUT_FREE, SIZE, SIZES, Condition
from pathtracker_jax.stimuli import stream


@dataclasses.dataclass(eq=False, kw_only=True)
class Config(tfds.core.BuilderConfig):
    """A condition, with or without optic flow."""

    condition: Condition
    inputs: str


def config(condition: Condition, inputs: str = "rgb") -> Config:
    """The config of any condition. With "flow", each video comes with I3D's encoding of it."""
    name = condition.name + "_flow" * (inputs == "flow")
    return Config(name=name, description=str(condition), condition=condition, inputs=inputs)


def _configs() -> list[Config]:
    mixed = [*PAPER, *SHORTCUT_FREE]
    engineered = [dataclasses.replace(c, encoding="engineered") for c in mixed]
    with_flow = [c for c in engineered[: len(PAPER)] if c.speed == "normal"]
    return [*map(config, mixed + engineered), *(config(c, "flow") for c in with_flow)]


class Pathtracker(RecordBuilder):
    """Pathtracker videos of seed 0, with labels and true trajectories as [dot, frame, (x, y)]."""

    BUILDER_CONFIGS = _configs()

    def _info(self) -> tfds.core.DatasetInfo:
        condition = self.builder_config.condition
        video = (condition.frames, SIZE, SIZE, 3)
        paths = (condition.distractors + 1, condition.frames, 2)
        features = {
            "video": tfds.features.Tensor(shape=video, dtype=np.uint8, encoding="zlib"),
            "label": tfds.features.ClassLabel(names=["negative", "positive"]),
            "trajectories": tfds.features.Tensor(shape=paths, dtype=np.uint8, encoding="bytes"),
        }
        if self.builder_config.inputs == "flow":
            features["flow"] = tfds.features.Tensor(shape=video, dtype=np.float16, encoding="zlib")
        return tfds.core.DatasetInfo(
            builder=self,
            description=self.__doc__,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("video", "label"),
            disable_shuffling=True,  # Example i is video i.
        )

    def _split_generators(self, _: tfds.download.DownloadManager) -> dict[str, Iterator]:
        return {split: self._generate_examples(split) for split in SIZES}

    def _generate_examples(self, split: str) -> Iterator[tuple[int, dict[str, Any]]]:
        batches = stream(self.builder_config.condition, 0, split, SIZES[split])
        videos = (video for batch in batches for video in zip(*batch, strict=True))
        for number, (video, label, paths) in enumerate(videos):
            example: dict[str, Any] = {"video": video, "label": label}
            example["trajectories"] = paths.astype(np.uint8)
            if self.builder_config.inputs == "flow":
                example["flow"] = np.asarray(flow.encode(video[None])[0], np.float16)
            yield number, example


def _folder(wanted: Config) -> str:
    return f"{Pathtracker.name}/{wanted.name}/{Pathtracker.VERSION}"


def _builder(wanted: Config, data: Store) -> Pathtracker:
    listed = Pathtracker.builder_configs.get(wanted.name, wanted)  # TFDS refuses a namesake.
    return Pathtracker(data_dir=data.mirror, config=listed)


def open_dataset(wanted: Config, data: Store) -> Pathtracker:
    """A built dataset."""
    if not catalogue.holds(data, _folder(wanted)):
        raise InputError(f"{data.url} has no pathtracker/{wanted.name}: run `pathtracker build`")
    data.pull(_folder(wanted))
    return _builder(wanted, data)


def build(wanted: Config, data: Store) -> Pathtracker:
    """Builds a dataset, unless `data` already holds it."""
    if not catalogue.holds(data, _folder(wanted)):
        catalogue.prepare(builder := _builder(wanted, data), data)
        return builder
    return open_dataset(wanted, data)
