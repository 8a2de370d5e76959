"""Marks from other tools: whatever `dmp track` takes as `--mask` or `--points`."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

from dmp_jax.common.errors import InputError
from dmp_jax.jobs.findings import Target
from dmp_jax.media.indexed import ids_in
from dmp_jax.project.document import Kind
from dmp_jax.prompts.legend import Legend
from dmp_jax.prompts.timeline import read_prompts
from dmp_jax.studio.edits import Desk

_TABLES = (".csv", ".tsv", ".txt")


def add_marks(desk: Desk, path: Path, frame: int) -> Target:
    """Adds a file's objects or points as new ones, in one edit, and gives the last.

    Those that name no frame go to `frame`.
    """
    project, targets = desk.project, dict[tuple[Kind, Hashable], Target]()
    masks, table = (None, str(path)) if path.suffix.lower() in _TABLES else (str(path), None)
    prompts = read_prompts(project.video, range(project.length), frame, masks, table, (), Legend())
    if not prompts.frames:
        raise InputError(f"{path} marks nothing in this video")

    def mark(kind: Kind, key: Any, t: int, value: Any) -> None:
        target = targets[kind, key] = targets.get((kind, key)) or project.new(kind)
        (project.draw if kind == "object" else project.place)(target, t, value)
        project.describe(target, name=prompts.names.get(key, "") if kind == "object" else str(key))

    with project.one_edit():
        for t in prompts.frames:
            mask, points, boxes, _ = prompts.at(t, project.size)
            for number in ids_in(mask):
                mark("object", number, t, mask == number)
            for number, box in (boxes or {}).items():
                rgb, tracker = desk.drawing(t)
                mark("object", number, t, tracker.segment(rgb, box=box))
            for name, xy in (points or {}).items():
                mark("point", name, t, xy)
    return [*targets.values()][-1]
