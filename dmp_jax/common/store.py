"""A folder or file that may be remote (`gs://...`), with a local mirror to work in."""

import atexit
import os
import posixpath
import shutil
import tempfile
from pathlib import Path

import fsspec

from dmp_jax.common import atomic
from dmp_jax.common.errors import InputError, first_line


class Store:
    """Names are relative to the store's root; "" is the root itself.

    Attributes:
        url: The place, as the user gave it.
        mirror: The place itself if it is local, else a temporary copy that `pull` fills.
    """

    def __init__(self, url: str | os.PathLike[str]) -> None:
        self.url = os.fspath(url)
        self.remote = "://" in self.url
        if not self.remote:
            self.mirror = Path(self.url).expanduser().resolve()
            self._fs, self._root = fsspec.filesystem("file"), self.mirror.as_posix()
            return
        try:
            self._fs, self._root = fsspec.url_to_fs(self.url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise InputError(f"cannot open {self.url}: {first_line(error)}") from error
        scratch = tempfile.mkdtemp(prefix="dmp-")
        atexit.register(shutil.rmtree, scratch, ignore_errors=True)
        self.mirror = Path(scratch, posixpath.basename(self._root.rstrip("/")))

    def _path(self, name: str) -> str:
        return posixpath.join(self._root, name).rstrip("/")

    def join(self, name: str) -> str:
        """The URL of `name`."""
        return posixpath.join(self.url, name)

    def exists(self, name: str = "") -> bool:
        """Whether there is such a file or folder."""
        return self._fs.exists(self._path(name))

    def is_folder(self) -> bool:
        """Whether the root is a folder."""
        return self._fs.isdir(self._root)

    def children(self, name: str = "") -> list[str]:
        """The names directly inside a folder; none if it does not exist."""
        if not self.exists(name):
            return []
        # An object store keeps an empty folder as an object "folder/", and lists that inside it.
        paths = self._fs.ls(self._path(name), detail=False)
        return sorted(map(posixpath.basename, {x.rstrip("/") for x in paths} - {self._path(name)}))

    def read(self, name: str) -> bytes:
        """A file's contents."""
        return self._fs.cat_file(self._path(name))

    def write(self, name: str, data: bytes) -> None:
        """Replaces a file atomically, as an upload to an object store is by itself."""
        atomic.write_bytes(self.mirror / name, data)
        self.push(name)

    def pull(self, name: str = "") -> Path:
        """Brings a file or folder into the mirror, and returns its path there."""
        if self.remote:
            files = [f for f in self._fs.find(self._path(name)) if not f.endswith("/")]
            copies = [(self.mirror / posixpath.relpath(f, self._root)).resolve() for f in files]
            for copy in copies:
                copy.parent.mkdir(parents=True, exist_ok=True)
            if files:
                self._fs.get(files, list(map(str, copies)))
        return self.mirror / name

    def push(self, name: str) -> None:
        """Uploads a file or folder from the mirror."""
        if self.remote:
            path = self.mirror / name
            files = [f for f in (path, *sorted(path.rglob("*"))) if f.is_file()]
            targets = [self._path(f.relative_to(self.mirror).as_posix()) for f in files]
            self._fs.put(list(map(str, files)), targets)

    def remove(self, name: str) -> None:
        """Deletes a file or folder, if it is there."""
        if self.exists(name):
            self._fs.rm(self._path(name), recursive=True)
        shutil.rmtree(self.mirror / name, ignore_errors=True)
