"""Keeps a run's results apart from earlier ones until they are whole."""

import contextlib
import json
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import filelock

from dmp_jax.common import atomic
from dmp_jax.common.errors import InputError
from dmp_jax.common.settings import check_same

UNFINISHED = "unfinished"
_MARK = ".dmp-unfinished"


def check_free(
    out: Path,
    names: Iterable[str],
    overwrite: bool,
    inputs: Iterable[Path] = (),
    resumes: bool = False,
) -> None:
    """Refuses `out` if writing `names` there would replace an input, or results not given up.

    A command that `resumes` leaves the judgement of unfinished work to `staged`.
    """
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, not a folder")
    if (out / UNFINISHED).exists() and not (out / UNFINISHED / _MARK).exists():
        raise InputError(f"{out / UNFINISHED} is in the way: move it, or choose another --out")
    taken = [out / name for name in (*sorted(names), UNFINISHED) if (out / name).exists()]
    for source in inputs:
        for path in taken:
            if source.resolve().is_relative_to(path.resolve()):
                raise InputError(f"the results would replace {source}: choose another --out")
    taken = [path for path in taken if not (resumes and path.name == UNFINISHED)]
    if taken and not overwrite:
        raise InputError(
            f"{out} already holds {taken[0].name}: pass --overwrite, or choose another --out"
        )


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def staged_file(out: Path, suffix: str, overwrite: bool) -> Iterator[Path]:
    """Gives a path to write one file to. Only on success does it become `out`."""
    if out.suffix.lower() != suffix or out.is_dir():
        raise InputError(f"--out must name a {suffix} file, not {out}")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists: pass --overwrite, or choose another --out")
    with atomic.replacing(out) as scratch:
        yield scratch


@contextlib.contextmanager
def staged(
    out: Path, names: Iterable[str], overwrite: bool, job: dict[str, Any] | None = None
) -> Iterator[Path]:
    """Gives `out/unfinished` to write in. Only on success does its content replace `names`.

    After a failure that folder stays, with what was done, and earlier results are untouched.
    If it was left by the same `job`, it is given back as it is, to go on with.
    """
    names = list(names)
    out.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(out / ".dmp-lock", timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"another run is writing to {out}") from None
    stage = out / UNFINISHED
    try:
        mark = stage / _MARK
        earlier = json.loads(mark.read_text() or "null") if mark.exists() else None
        check_free(out, names, overwrite, resumes=bool(job and earlier))
        if job and earlier and not overwrite:
            check_same(earlier, job, stage)
        if not job or job != earlier:
            _delete(stage)
            stage.mkdir()
            mark.write_text(json.dumps(job))
        try:
            yield stage
        except BaseException as error:
            if any(path.is_file() and path.name != _MARK for path in stage.rglob("*")):
                error.add_note(f"what was done is in {stage}")
            else:
                _delete(stage)
            raise
        for name in names:
            _delete(out / name)
        for name in names:
            if (stage / name).exists():
                (stage / name).rename(out / name)
        _delete(stage)
    finally:
        with contextlib.suppress(OSError):  # Windows cannot delete a file that is open.
            Path(lock.lock_file).unlink()
        lock.release()
