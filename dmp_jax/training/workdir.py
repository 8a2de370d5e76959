"""A run's folder: its settings, its checkpoints and its exported files.

`run.json` holds the settings. `checkpoints/<step>` is an Orbax checkpoint, and counts only once
`checkpoints/latest` names it, so a save that is cut short changes nothing. Process 0 writes; every
process reads.
"""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

import filelock
import jax
import numpy as np
import orbax.checkpoint as ocp

from dmp_jax.common.errors import InputError, first_line
from dmp_jax.common.settings import check_same
from dmp_jax.common.store import Store
from dmp_jax.training import hosts
from dmp_jax.training.step import TrainState

FORMAT_VERSION = 1
_SETTINGS = "run.json"
_LATEST = "checkpoints/latest"
_OWNER = ".owner"
_LOCK = ".lock"


class Workdir:
    """A folder that this run has claimed; `claim` makes one."""

    def __init__(self, store: Store, token: bytes) -> None:
        self.store = store
        self._token = token
        me = jax.process_index()  # The state is replicated, so no host needs another's help.
        alone = ocp.options.MultiprocessingOptions(me, {me}, barrier_sync_key_prefix=str(me))
        handler = ocp.StandardCheckpointHandler(multiprocessing_options=alone)
        self._checkpointer = ocp.Checkpointer(handler, multiprocessing_options=alone)

    def record(self, settings: dict[str, Any]) -> None:
        """Stores the run's settings or, if it has a checkpoint, refuses any that differ."""
        if self.store.exists(_LATEST):
            stored = json.loads(self.store.read(_SETTINGS))
            if stored["version"] > FORMAT_VERSION:
                raise InputError(f"{self.store.url} is from a later release: upgrade")
            check_same(stored["settings"], settings, self.store.url)
        elif jax.process_index() == 0:
            run = {"version": FORMAT_VERSION, "settings": settings}
            self.store.write(_SETTINGS, json.dumps(run, indent=2).encode())

    def restore(self, like: TrainState) -> TrainState | None:
        """The last whole checkpoint as NumPy arrays, or None. `like` gives the shapes."""
        if not self.store.exists(_LATEST):
            return None
        name = f"checkpoints/{self.store.read(_LATEST).decode().strip()}"
        target = jax.tree.map(lambda x: np.empty(x.shape, x.dtype), like)
        try:
            return self._checkpointer.restore(
                self.store.pull(name), ocp.args.StandardRestore(target)
            )
        except Exception as error:  # Orbax and TensorStore raise many kinds, bare ones too.
            raise InputError(f"cannot read {self.store.join(name)}: {first_line(error)}") from error

    def save(self, state: TrainState, files: dict[str, bytes]) -> None:
        """Adds a checkpoint and `files`, then drops all earlier checkpoints but one."""
        if self.store.read(_OWNER) != self._token:
            raise InputError(f"another run has taken over {self.store.url}")
        step = str(int(state.step))
        previous = self.store.read(_LATEST).decode() if self.store.exists(_LATEST) else step
        name = f"checkpoints/{step}"
        self.store.remove(name)  # What an interrupted save of this step left.
        self._checkpointer.save(self.store.mirror / name, ocp.args.StandardSave(state), force=True)
        self.store.push(name)
        for filename, data in files.items():
            self.store.write(filename, data)
        self.store.write(_LATEST, step.encode())
        for stale in set(self.store.children("checkpoints")) - {"latest", step, previous}:
            self.store.remove(f"checkpoints/{stale}")


@contextlib.contextmanager
def claim(url: str) -> Iterator[Workdir]:
    """Takes a workdir for this run, after checking that all hosts see the same one.

    A local folder is locked. A remote one cannot be, so the later of two runs takes it over and the
    earlier stops at its next save.
    """
    store, token = Store(url), hosts.shared_token()
    with contextlib.ExitStack() as stack:

        def take() -> None:
            if store.mirror.is_file():
                raise InputError(f"{url} is a file, not a folder")
            names = store.children()
            if not {_OWNER, _SETTINGS} & set(names) and any(name[0] != "." for name in names):
                raise InputError(f"{url} is not empty and is not a workdir: choose a new folder")
            store.mirror.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(filelock.FileLock(store.mirror / _LOCK, timeout=0))
            except filelock.Timeout:
                raise InputError(f"another run is using {url}") from None
            store.write(_OWNER, token)

        hosts.on_leader(take)
        if not hosts.all_agree(store.exists(_OWNER) and store.read(_OWNER) == token):
            raise InputError(f"the hosts do not share {url}: use a gs:// path or a shared disk")
        yield Workdir(store, token)
