"""Turns a project's results into one file for the browser to save."""

import shutil
from collections.abc import Callable
from pathlib import Path

import pydantic

from dmp_jax.common.errors import InputError
from dmp_jax.export.formats import FOLDER, FORMATS, Format, Options
from dmp_jax.jobs.exporting import export
from dmp_jax.project.project import Project

RESULTS = Format("results", "Masks, tables and an overlay video", ("objects", "points"), (FOLDER,))
MENU = {x.name: x for x in (*FORMATS.values(), RESULTS)}


class Order(pydantic.BaseModel):
    """One of `MENU`, one of its suffixes, and its options."""

    format: str
    suffix: str = FOLDER
    options: Options = Options()


def make(
    project: Project, order: Order, scratch: Path, progress: Callable[[], object]
) -> tuple[Path, list[str]]:
    """Gives a file in `scratch`, which is a zip if the format is a folder, and what to check."""
    if order.format not in MENU or order.suffix not in MENU[order.format].suffixes:
        raise InputError(f"there is no format {order.format}{order.suffix}")
    stem = project.video.path.stem.replace(".", "_")
    out = scratch / f"{stem}-{order.format}{order.suffix}"
    if order.format == RESULTS.name:
        out.mkdir()
        lines = list(project.results.write(out, progress=progress)[1].lines())
    else:
        lines = export(project.results.tracks(), order.format, out, order.options, progress)[1:]
    if order.suffix != FOLDER:
        return out, lines
    archive = shutil.make_archive(str(out), "zip", scratch, out.name)
    shutil.rmtree(out)
    return Path(archive), lines
