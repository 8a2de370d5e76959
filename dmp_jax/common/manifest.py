"""The record in a folder of results: the runs behind them, and each file that those wrote."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

from dmp_jax.common import atomic
from dmp_jax.common.errors import InputError, first_line

NAME = "dmp-manifest.json"
FORMAT_VERSION = 1

Run = dict[str, Any]
Checksums = dict[str, str]  # By a file's path within the folder.


class Manifest(NamedTuple):
    """`runs` are in order. A later one replaces the frames that it covers."""

    runs: list[Run]
    files: Checksums


def checksum(path: Path) -> str:
    """The start of a file's SHA-256; "" for anything but a plain file."""
    if path.is_symlink() or not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def read(folder: Path) -> Manifest:
    """A folder's manifest, which is empty if it has none."""
    if not (path := folder / NAME).is_file():
        return Manifest([], {})
    try:
        content = json.loads(path.read_bytes())
        if content["version"] <= FORMAT_VERSION:
            return Manifest([dict(run) for run in content["runs"]], dict(content["files"]))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is corrupt ({first_line(error)}): choose a new folder") from error
    raise InputError(f"{path} is from a later release (format {content['version']}): upgrade")


def write(folder: Path, manifest: Manifest) -> None:
    """Replaces a folder's manifest."""
    content = {"version": FORMAT_VERSION, **manifest._asdict()}
    atomic.write_bytes(folder / NAME, f"{json.dumps(content, indent=2)}\n".encode())
