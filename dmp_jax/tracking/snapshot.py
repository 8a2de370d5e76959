"""A tracker's state on disk: a `tensorfile`, with each array under its path in the state."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dmp_jax.common import tensorfile
from dmp_jax.common.errors import InputError, first_line
from dmp_jax.common.numerics import pack, unpack
from dmp_jax.common.staging import staged_file

FORMAT_VERSION = 4
_KEY = "dmp_jax.state"


def _name(path: tuple) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


class Saved(NamedTuple):
    """The content of a file."""

    header: tensorfile.Header
    tensors: tensorfile.Tensors

    def load(self, name: str, layout: Any) -> Any:
        """The arrays under `name`, in the tree, the shapes and the types of `layout`."""

        def fitted(path: tuple, like: Any) -> np.ndarray:
            x = self.tensors[_name(path)]
            if x.shape != like.shape:
                raise ValueError(f"{_name(path)} has the shape {x.shape}, not {like.shape}")
            if x.dtype == like.dtype:
                return x
            # Features may be kept in the type of the products, which depends on the hardware.
            wanted = unpack(jnp.empty(0, like.dtype)).dtype
            return np.asarray(pack(unpack(jax.device_put(x)), wanted))

        return jax.tree.map_with_path(fitted, {name: layout})[name]


def write(path: Path, header: tensorfile.Header, arrays: Any) -> None:
    """Replaces `path` only once the new file is whole."""
    named = {_name(key): x for key, x in jax.tree.leaves_with_path(arrays)}
    with staged_file(path, ".safetensors", overwrite=True) as scratch:
        scratch.write_bytes(tensorfile.serialise(_KEY, FORMAT_VERSION, header, named))


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Saved]:
    """Gives a file's content. Whatever then proves missing or malformed is reported in one line."""
    header, tensors = tensorfile.read(path, _KEY, FORMAT_VERSION, "the state")
    if header is None:
        raise InputError(f"{path} is not a saved tracker state")
    try:
        yield Saved(header, tensors)
    except InputError:
        raise
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"cannot read the state in {path}: {first_line(error)}") from error
