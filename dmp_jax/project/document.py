"""`project.json`: all that the user has marked and chosen. It is replaced whole at each edit."""

import itertools
import json
from pathlib import Path
from typing import Annotated, Literal

import pydantic
from pydantic import Field, FiniteFloat, NonNegativeInt

from dmp_jax.common import atomic
from dmp_jax.common.errors import InputError, first_line
from dmp_jax.jobs.findings import Target
from dmp_jax.prompts.clicks import Click

NAME = "project.json"
FORMAT_VERSION = 1

Kind = Literal["object", "point"]
Name = Annotated[str, Field(max_length=80, pattern=r"^\P{Cc}*$")]
Colour = Annotated[str, Field(pattern=r"^#[0-9a-fA-F]{6}$")]


class _Part(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, extra="forbid")


class Keyframe(_Part):
    """A point's place, an object's mask with the clicks behind it, or else its absence.

    `mask` names a PNG by the hash of its content.
    """

    xy: tuple[FiniteFloat, FiniteFloat] | None = None
    mask: Annotated[str, Field(pattern=r"^[0-9a-f]{24}$")] | None = None
    clicks: tuple[Click, ...] = ()

    @property
    def absent(self) -> bool:
        """Whether it says that the object is not in the frame."""
        return not (self.mask or self.xy)


class Item(_Part):
    """An object or a point. Its colour, and whether it is hidden, matter only on the screen."""

    kind: Kind
    id: Annotated[int, Field(ge=1, le=255)]
    name: Name = ""
    colour: Colour
    hidden: bool = False
    keyframes: dict[NonNegativeInt, Keyframe] = {}

    @property
    def target(self) -> Target:
        """What the tracker knows it by."""
        return Target(self.kind, self.id)

    @property
    def is_marked(self) -> bool:
        """Whether any keyframe shows it."""
        return not all(keyframe.absent for keyframe in self.keyframes.values())

    @property
    def absences(self) -> list[range]:
        """The frames between two keyframes that both say that it is absent."""
        pairs = itertools.pairwise(sorted(self.keyframes.items()))
        return [range(a + 1, b) for (a, x), (b, y) in pairs if x.absent and y.absent]

    @property
    def label(self) -> str:
        """What tables call a point."""
        return self.name or str(self.id)


class Source(_Part):
    """The video. A `path` that is not absolute starts at the project's folder."""

    path: str
    fingerprint: str
    rate: tuple[pydantic.PositiveInt, pydantic.PositiveInt]


class Document(_Part):
    """`start` and `end` are the range to track. `settings` change the preset."""

    version: int = FORMAT_VERSION
    video: Source
    preset: str
    settings: dict[str, bool | int | float | str]
    start: NonNegativeInt = 0
    end: NonNegativeInt
    items: tuple[Item, ...] = ()

    @property
    def span(self) -> range:
        """The frames to track."""
        return range(self.start, self.end)

    def item(self, target: Target) -> Item | None:
        """The object or point, if there is one."""
        return next((item for item in self.items if item.target == target), None)


def first_problem(error: pydantic.ValidationError) -> str:
    """In one line."""
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"


def exists(folder: Path) -> bool:
    """Whether a folder is a project."""
    return (folder / NAME).is_file()


def read(folder: Path) -> Document:
    """A project's document."""
    path = folder / NAME
    if not exists(folder):
        raise InputError(f"{folder} is not a project: it has no {NAME}")
    try:
        content = json.loads(path.read_bytes())
        if content["version"] <= FORMAT_VERSION:
            return Document.model_validate(content)
    except pydantic.ValidationError as error:
        raise InputError(f"{path} is corrupt ({first_problem(error)})") from error
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is corrupt ({first_line(error)})") from error
    raise InputError(f"{path} is from a later release (format {content['version']}): upgrade")


def write(folder: Path, document: Document) -> None:
    """Replaces a project's document."""
    atomic.write_bytes(folder / NAME, document.model_dump_json(indent=1).encode() + b"\n")
