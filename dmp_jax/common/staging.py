"""Keeps a run's results apart until they are whole, and replaces only what earlier runs wrote."""

import contextlib
import dataclasses
import json
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path

import filelock

from dmp_jax import __version__
from dmp_jax.common import atomic, manifest, signals
from dmp_jax.common.errors import InputError
from dmp_jax.common.manifest import Checksums, Manifest, Run
from dmp_jax.common.settings import check_same

UNFINISHED = "unfinished"
_MARK = ".dmp-unfinished"  # Holds the job, if it can be resumed.
_MOVES = ".dmp-moves"  # Written once the results are whole: what to move in, and what gives way.


@contextlib.contextmanager
def staged_file(out: Path, suffix: str, overwrite: bool) -> Iterator[Path]:
    """Gives a path to write one file to. Only on success does it become `out`."""
    if out.suffix.lower() != suffix or out.is_dir():
        raise InputError(f"--out must name a {suffix} file, not {out}")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists: pass --overwrite, or choose another --out")
    with atomic.replacing(out) as scratch:
        yield scratch


def _files(folder: Path, names: Iterable[str]) -> list[str]:
    """The files at or under those names, as paths within `folder`."""
    tops = (top for x in names for top in (folder.glob(x) if x[0] == "*" else [folder / x]))
    paths = (path for top in tops for path in (top, *top.rglob("*")))
    files = (
        path.relative_to(folder) for path in paths if os.path.lexists(path) and not path.is_dir()
    )
    return sorted(file.as_posix() for file in files if atomic.SCRATCH_PREFIX not in str(file))


def _in_the_way(path: Path) -> InputError:
    return InputError(
        f"{path} is in the way, and is not as any run wrote it: move it, or choose another --out"
    )


@contextlib.contextmanager
def _locked(out: Path) -> Iterator[None]:
    lock = filelock.FileLock(out / ".dmp-lock", timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"another run is writing to {out}") from None
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # Windows cannot delete a file that is open.
            Path(lock.lock_file).unlink()
        lock.release()


def _move_in(out: Path) -> None:
    """Puts whole results in place. If the process is killed meanwhile, a second call goes on."""
    stage = out / UNFINISHED
    moves = json.loads((stage / _MOVES).read_bytes())
    old, new = moves["old"], [name for name in moves["new"] if (stage / name).exists()]
    for name in new:
        if os.path.lexists(out / name) and manifest.checksum(out / name) != old.get(name):
            raise _in_the_way(out / name)
    with signals.deferred():
        for name in new:
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(stage / name, out / name)
        for name in old.keys() - moves["new"]:
            if manifest.checksum(out / name) == old[name]:
                (out / name).unlink()
                with contextlib.suppress(OSError):
                    os.removedirs((out / name).parent)  # Only those left empty.
        shutil.rmtree(stage)


@dataclasses.dataclass(frozen=True)
class Destination:
    """A folder for a command's results, which may hold anything else as well.

    Attributes:
        out: The folder.
        names: The files and folders directly inside it that are this command's. "*.png" stands
            for all with that ending.
        overwrite: Whether earlier results under those names may be replaced.
        unlisted: Recognises the command's files in a folder from before manifests.
        inputs: What the run reads, and so must not replace.
        resumes: Whether the same run goes on from what an earlier try left unfinished.
        writes: Whether the run may write a file of this path, so that a clash is refused early.
        keeps: Whether an earlier result stays, if the run does not write it anew.
    """

    out: Path
    names: Collection[str]
    overwrite: bool
    unlisted: Callable[[Path], Iterable[Path]] = lambda out: ()
    inputs: Collection[Path] = ()
    resumes: bool = False
    writes: Callable[[str], bool] = lambda name: "/" not in name or name.endswith((".png", ".npy"))
    keeps: Callable[[str], bool] = lambda name: False

    def _covers(self, name: str) -> bool:
        top = name.partition("/")[0]
        return top in self.names or f"*{Path(top).suffix}" in self.names

    def owned(self) -> Checksums:
        """The earlier results that are still as they were written."""
        listed = manifest.read(self.out).files
        present = _files(self.out, self.names)
        if any(map(self._covers, listed)):
            found = {name: manifest.checksum(self.out / name) for name in present if name in listed}
            return {name: value for name, value in found.items() if value == listed[name]}
        known = set(self.unlisted(self.out))
        found = {
            name: manifest.checksum(self.out / name) for name in present if self.out / name in known
        }
        return {name: value for name, value in found.items() if value}

    def check(self) -> None:
        """Refuses to replace an input, a user's own file, or results that were not given up."""
        out, stage = self.out, self.out / UNFINISHED
        if out.exists() and not out.is_dir():
            raise InputError(f"{out} is a file, not a folder")
        if (stage / _MOVES).exists():
            with _locked(out):
                _move_in(out)
        if not (stage / _MARK).exists() and _files(out, [UNFINISHED]):
            raise _in_the_way(stage)
        owned, present = self.owned(), _files(out, self.names)
        lost = [x for x in present if self.writes(x) or (x in owned and not self.keeps(x))]
        for source in self.inputs:
            names = (UNFINISHED, *(self.names if source.is_dir() else lost))
            if any(source.resolve().is_relative_to((out / name).resolve()) for name in names):
                raise InputError(f"the results would replace {source}: choose another --out")
        for name in (name for name in lost if name not in owned):
            raise _in_the_way(out / name)
        taken = [*owned, *[UNFINISHED] * (stage.exists() and not (self.resumes and self._job()))]
        if taken and not self.overwrite:
            held = taken[0].partition("/")[0]
            raise InputError(
                f"{out} already holds {held}: pass --overwrite, or choose another --out"
            )

    def _job(self) -> Run | None:
        mark = self.out / UNFINISHED / _MARK
        return json.loads(mark.read_text() or "null") if mark.exists() else None

    @contextlib.contextmanager
    def staged(self, run: Run, before: Sequence[Run] = ()) -> Iterator[Path]:
        """Gives `out/unfinished` to write in. Only on success does its content move into `out`.

        After a failure that folder stays, with what was done, and earlier results are untouched.
        The manifest gets `run`, after the runs `before` it whose results are kept.
        """
        self.check()
        stage = self.out / UNFINISHED
        self.out.mkdir(parents=True, exist_ok=True)
        with _locked(self.out):
            earlier = self._job() if self.resumes else None
            if earlier and not self.overwrite:
                check_same(earlier, run, stage)
            with signals.deferred():
                if earlier != run:
                    if stage.exists():
                        shutil.rmtree(stage)
                    stage.mkdir()
                    (stage / _MARK).write_text(json.dumps(run if self.resumes else None))
            try:
                yield stage
                self._plan_moves([*before, {"version": __version__, **run}])
                _move_in(self.out)
            except BaseException as error:
                if any(path.is_file() and path.name != _MARK for path in stage.rglob("*")):
                    error.add_note(f"what was done is in {stage}")
                else:
                    shutil.rmtree(stage, ignore_errors=True)
                raise

    def _plan_moves(self, runs: list[Run]) -> None:
        stage = self.out / UNFINISHED
        owned = self.owned() if self.overwrite else {}
        new = {name: manifest.checksum(stage / name) for name in _files(stage, self.names)}
        kept = {k: v for k, v in manifest.read(self.out).files.items() if not self._covers(k)}
        kept |= {k: v for k, v in owned.items() if self.keeps(k) and k not in new}
        manifest.write(stage, Manifest(runs, dict(sorted((kept | new).items()))))
        old = {k: v for k, v in owned.items() if k not in kept}
        old[manifest.NAME] = manifest.checksum(self.out / manifest.NAME)
        moves = {"old": old, "new": [*new, manifest.NAME]}
        atomic.write_bytes(stage / _MOVES, json.dumps(moves).encode())
