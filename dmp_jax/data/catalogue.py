"""Builds and opens datasets in a TFDS data folder, local or remote."""

import tempfile
from typing import Any

import tensorflow_datasets as tfds

from dmp_jax.common.errors import InputError
from dmp_jax.common.store import Store
from dmp_jax.data.builders import BUILDERS, VideoBuilder, fingerprint

_INFO = "dataset_info.json"


def _builder_class(name: str) -> type[VideoBuilder]:
    if name not in BUILDERS:
        raise InputError(f"unknown dataset {name!r}: choose from {', '.join(BUILDERS)}")
    return BUILDERS[name]


def prepare(builder: tfds.core.DatasetBuilder, data: Store, **download: Any) -> None:
    """Runs a builder whose data folder is `data`'s mirror, and publishes what it wrote."""
    with tempfile.TemporaryDirectory() as scratch:
        config = tfds.download.DownloadConfig(try_download_gcs=False, **download)
        builder.download_and_prepare(download_dir=scratch, download_config=config)
    folder = data.mirror / builder.data_dir
    # The info file marks a dataset as whole, so it goes last.
    for path in sorted(folder.iterdir(), key=lambda path: path.name == _INFO):
        data.push(path.relative_to(data.mirror).as_posix())


def holds(data: Store, folder: str) -> bool:
    """Whether `folder` of `data` is a whole dataset."""
    return data.exists(f"{folder}/{_INFO}")


def is_built(name: str, data: Store) -> bool:
    """Whether `data` holds the whole dataset."""
    return holds(data, f"{name}/{_builder_class(name).VERSION}")


def open_dataset(name: str, data: Store) -> VideoBuilder:
    """A built dataset. A remote one is copied first, since training reads it at random."""
    if not is_built(name, data):
        raise InputError(f"{data.url} has no dataset {name}: run `dmp build {name} --source DIR`")
    data.pull(f"{name}/{BUILDERS[name].VERSION}")
    return BUILDERS[name](data_dir=data.mirror)


def build(name: str, source: Store, data: Store) -> VideoBuilder:
    """Builds a dataset from the folder `source`, unless `data` already holds that very one."""
    builder_class = _builder_class(name)
    if not source.is_folder():
        raise InputError(f"{source.url} is not a folder")
    root = source.pull()
    current = fingerprint(builder_class.find(root))
    if not is_built(name, data):
        builder = builder_class(data_dir=data.mirror)
        prepare(builder, data, manual_dir=root)
        return builder
    builder = open_dataset(name, data)
    if builder.info.metadata["source"] != current:
        raise InputError(
            f"{data.join(name)} was built from other videos than {source.url} holds now; "
            "choose another folder, or delete that one"
        )
    return builder


def describe(builder: VideoBuilder) -> str:
    """How many examples each split has, and how many videos were skipped."""
    splits = ", ".join(f"{s.num_examples} in {name}" for name, s in builder.info.splits.items())
    return f"{builder.name}: {splits}; {len(builder.info.metadata['skipped'])} videos skipped"
