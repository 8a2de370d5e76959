"""Keeps a run's results apart from earlier ones until they are whole."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import filelock

from dmp_jax.errors import InputError

UNFINISHED = "unfinished"
_MARK = ".dmp-unfinished"


def check_free(
    out: Path, names: Iterable[str], overwrite: bool, inputs: Iterable[Path] = ()
) -> None:
    """Refuses `out` if writing `names` there would replace an input, or results not given up."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, not a folder")
    if (out / UNFINISHED).exists() and not (out / UNFINISHED / _MARK).exists():
        raise InputError(f"{out / UNFINISHED} is in the way: move it, or choose another --out")
    taken = [out / name for name in (*names, UNFINISHED) if (out / name).exists()]
    for source in inputs:
        for path in taken:
            if source.resolve().is_relative_to(path.resolve()):
                raise InputError(f"the results would replace {source}: choose another --out")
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
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=out.parent) as scratch:
        yield Path(scratch, out.name)
        Path(scratch, out.name).replace(out)


@contextlib.contextmanager
def staged(out: Path, names: Iterable[str], overwrite: bool) -> Iterator[Path]:
    """Gives `out/unfinished` to write in. Only on success does its content replace `names`.

    After a failure that folder stays, with what was done, and earlier results are untouched.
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
        check_free(out, names, overwrite)
        _delete(stage)
        stage.mkdir()
        (stage / _MARK).touch()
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
