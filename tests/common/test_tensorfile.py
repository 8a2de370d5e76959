import numpy as np
import pytest
import safetensors.numpy

from dmp_jax.common import tensorfile
from dmp_jax.common.errors import InputError

ARRAYS = {"a": np.arange(1.0, 13).reshape(3, 4).T, "flag": np.True_, "none": np.zeros((0, 2), "u2")}
HEADER = {"frame": 7, "names": {2: "é", 10: 0.1}}


def read(folder, data, key="kind"):
    (folder / "file").write_bytes(data)
    return tensorfile.read(folder / "file", key, 2, "the test")


def test_a_file_round_trips_and_another_kind_has_no_header(tmp_path):
    data = tensorfile.serialise("kind", 2, HEADER, ARRAYS)
    header, arrays = read(tmp_path, data)
    assert header == {"version": 2, "frame": 7, "names": {"2": "é", "10": 0.1}}
    for name, x in ARRAYS.items():
        np.testing.assert_array_equal(arrays[name], x, strict=True)
    assert read(tmp_path, data, "other")[0] is None


def test_damage_and_later_formats_are_refused(tmp_path):
    data = tensorfile.serialise("kind", 2, HEADER, ARRAYS)
    for changed, cause in (
        (data[:-50] + bytes(50), "does not match its checksum"),
        (data.replace(b": 7,", b": 8,"), "does not match its checksum"),
        (data[:-1], "cannot read the test"),
        (tensorfile.serialise("kind", 3, HEADER, ARRAYS), "later release"),
    ):
        with pytest.raises(InputError, match=cause):
            read(tmp_path, changed)


def test_a_file_from_before_checksums_opens(tmp_path):
    data = safetensors.numpy.save({"a": np.ones(2)}, {"kind": '{"version": 1}'})
    assert read(tmp_path, data)[0] == {"version": 1}
