"""Our safetensors files: arrays under a JSON header that has a version and a checksum.

The header lies in the file's metadata, under a key that says what kind of file it is.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from dmp_jax.common.errors import InputError, first_line

Header = dict[str, Any]
Tensors = dict[str, np.ndarray]


def _checksum(header: Header, tensors: Tensors) -> str:
    checksum = hashlib.sha256(json.dumps(header).encode())
    for name, x in sorted(tensors.items()):
        checksum.update(f"{name} {x.dtype.name} {x.shape}".encode() + x.tobytes())
    return checksum.hexdigest()


def serialise(key: str, version: int, header: Header, arrays: Mapping[str, Any]) -> bytes:
    """The bytes of a file. `header` must not use the names "version" and "checksum"."""
    tensors = {name: np.asarray(x, order="C") for name, x in arrays.items()}
    header = {"version": version, **header}
    text = json.dumps(header | {"checksum": _checksum(header, tensors)})
    return safetensors.numpy.save(tensors, {key: text})


def read(path: Path, key: str, version: int, what: str) -> tuple[Header | None, Tensors]:
    """A file's header, with its "version", and its arrays.

    Args:
        path: A safetensors file. One from before checksums is taken on trust.
        key: The kind of file. The header is None if the file is of another kind.
        version: The latest format that the caller reads.
        what: Names the content in messages, as in "the weights".
    """
    try:
        with safetensors.safe_open(path, "numpy") as file:
            text, names = (file.metadata() or {}).get(key), file.keys()
            tensors = {name: file.get_tensor(name) for name in names}
    except (OSError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(f"cannot read {what} in {path}: {first_line(error)}") from error
    if text is None:
        return None, tensors
    try:
        header = json.loads(text)
        later = header["version"] > version
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is corrupt: its header is unreadable") from error
    if later:
        raise InputError(f"{path} is from a later release (format {header['version']}): upgrade")
    if "checksum" in header and header.pop("checksum") != _checksum(header, tensors):
        raise InputError(f"{path} is corrupt: its content does not match its checksum")
    return header, tensors
