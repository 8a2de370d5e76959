import pickle
from importlib import resources

import jax
import numpy as np
import pytest
import safetensors.numpy

from dmp_jax.common import weightfile
from dmp_jax.common.errors import InputError
from dmp_jax.common.store import Store
from dmp_jax.encoders import weights


def test_the_shipped_files_are_small():
    files = [
        f for f in (resources.files("dmp_jax") / "weights").iterdir() if f.suffix == ".safetensors"
    ]
    assert sorted(f.stem for f in files) == sorted(
        [*weights.SHIPPED, "adapter", "decoder", "refiner"]
    )
    assert sum(f.stat().st_size for f in files) <= 25e6


@pytest.mark.parametrize("name", weights.SHIPPED)
def test_a_file_or_workdir_round_trips_locally_and_remotely(name, tmp_path, bucket):
    architecture, variables = weights.load(name)
    for url in (str(tmp_path / "run"), "gs://bucket/run"):
        Store(url).write(weightfile.WORKDIR_FILE, weights.serialise(architecture, variables))
        for source in (url, f"{url}/{weightfile.WORKDIR_FILE}"):
            again = weights.load(source)
            assert (again[0], weightfile.digest(again[1])) == (
                architecture,
                weightfile.digest(variables),
            )


def test_bad_files_are_named(tmp_path, monkeypatch):
    architecture, variables = weights.load("distilled")
    whole = weights.serialise(architecture, variables)
    broken = weights.serialise(architecture, jax.tree.map(lambda x: x * np.nan, variables))
    with monkeypatch.context() as patch:
        patch.setattr(weightfile, "FORMAT_VERSION", 99)
        future = weights.serialise(architecture, variables)
    for data, cause in (
        (whole[:-100], "cannot read"),
        (pickle.dumps({"a": 1}), "cannot read"),
        (safetensors.numpy.save({"a.weight": np.ones(3)}), "does not hold the weights of a ResNet"),
        (broken, "not finite"),
        (future, "later release"),
    ):
        (tmp_path / "w").write_bytes(data)
        with pytest.raises(InputError, match=cause):
            weights.load(str(tmp_path / "w"))
    with pytest.raises(InputError, match="saved nothing"):
        weights.load(str(tmp_path))
    with pytest.raises(InputError, match="do not exist"):
        weights.load(str(tmp_path / "nowhere"))
