"""Results on disk, a row for each object or point in each frame, in any order."""

import contextlib
import sqlite3
import struct
import threading
import zlib
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool

from dmp_jax.common.errors import InputError
from dmp_jax.tracking.result import Result

FORMAT_VERSION = 1

_SCHEMA = f"""
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA user_version = {FORMAT_VERSION};
    CREATE TABLE IF NOT EXISTS found (origin, target, frame, confidence, data);
    CREATE UNIQUE INDEX IF NOT EXISTS by_origin ON found (origin, frame);
    CREATE INDEX IF NOT EXISTS by_target ON found (target, frame, origin, confidence);
    CREATE TABLE IF NOT EXISTS settled (origin PRIMARY KEY, tried);
"""
_BOX, _PLACE = struct.Struct("<4i"), struct.Struct("<2d?")
_APART = 16  # The distance in pixels at which two points half disagree.


class Target(NamedTuple):
    """Something that is followed, under the id that the tracker knows it by."""

    kind: Literal["object", "point"]
    id: Hashable

    def __str__(self) -> str:
        """Its name in the database."""
        return f"{self.kind}:{self.id!r}"


class Region(NamedTuple):
    """An object in one frame: its pixels within their box."""

    left: int
    top: int
    inside: Bool[np.ndarray, "h w"]
    confidence: float

    @classmethod
    def of(cls, pixels: Bool[np.ndarray, "H W"], confidence: float) -> "Region":
        """From a mask of the frame's size."""
        left, top, width, height = cv2.boundingRect(pixels.view(np.uint8))
        return cls(left, top, pixels[top : top + height, left : left + width], confidence)

    @property
    def place(self) -> tuple[slice, slice]:
        """The box, as an index into a frame."""
        height, width = self.inside.shape
        return np.s_[self.top : self.top + height, self.left : self.left + width]

    def pixels(self, size: tuple[int, ...]) -> Bool[np.ndarray, "H W"]:
        """As a mask of the frame's size."""
        whole = np.zeros(size[:2], bool)
        whole[self.place] = self.inside
        return whole


class Place(NamedTuple):
    """A point in one frame."""

    x: float
    y: float
    visible: bool
    confidence: float


Found = Region | Place


def split(result: Result) -> dict[Target, Found]:
    """What a result says about each of its targets."""
    found: dict[Target, Found] = {
        Target("object", number): Region.of(result.mask == number, confidence)
        for number, confidence in result.confidence.items()
    }
    columns = (x.tolist() for x in (result.points, result.visible, result.point_confidence))
    for name, (x, y), *rest in zip(result.point_ids, *columns, strict=True):
        found[Target("point", name)] = Place(x, y, *rest)
    return found


def join(frame: int, size: tuple[int, ...], found: Mapping[Target, Found]) -> Result:
    """Undoes `split`. Where objects overlap, a drawn one is in front, and then the smaller one."""
    regions: dict[Any, Region] = {t.id: x for t, x in found.items() if isinstance(x, Region)}
    places = {t.id: x for t, x in found.items() if isinstance(x, Place)}
    mask = np.zeros(size[:2], np.uint8)
    for number in sorted(
        regions, key=lambda k: (regions[k].confidence == 1, -np.count_nonzero(regions[k].inside))
    ):
        np.copyto(mask[regions[number].place], number, where=regions[number].inside)
    confidence = {
        number: region.confidence * bool((mask[region.place] == number).any())
        for number, region in sorted(regions.items())
    }
    table = np.array(list(places.values()), float).reshape(-1, 4)
    return Result(
        frame, mask, confidence, tuple(places), table[:, :2], table[:, 2] > 0, table[:, 3]
    )


def disagreement(a: Found, b: Found, size: tuple[int, ...]) -> float:
    """From 0 for two answers that are the same, to 1 for two that share nothing."""
    if isinstance(a, Region) and isinstance(b, Region):
        first, second = a.pixels(size), b.pixels(size)
        return int(np.count_nonzero(first ^ second)) / max(1, int(np.count_nonzero(first | second)))
    distance = float(np.hypot(a[0] - b[0], a[1] - b[1]))
    return distance / (distance + _APART)


def _packed(found: Found) -> bytes:
    if isinstance(found, Place):
        return _PLACE.pack(*found[:3])
    box = _BOX.pack(found.left, found.top, *found.inside.shape)
    return box + zlib.compress(np.packbits(found.inside).tobytes(), 1)


def _unpacked(target: Target, confidence: float, data: bytes) -> Found:
    if target.kind == "point":
        return Place._make((*_PLACE.unpack(data), confidence))
    left, top, height, width = _BOX.unpack_from(data)
    bits = np.frombuffer(zlib.decompress(data[_BOX.size :]), np.uint8)
    inside = np.unpackbits(bits, count=height * width).view(bool).reshape(height, width)
    return Region(left, top, inside, confidence)


class Findings:
    """An SQLite file, or without a `path` a temporary one. Any thread may use it. Close it.

    Each row has an `origin`, a number that stands for the run of the tracker that found it. A row
    never replaces one of another origin.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._path, self._lock = path, threading.Lock()
        self._database = sqlite3.connect(path or "", check_same_thread=False)
        try:
            if (version := self._ask("PRAGMA user_version")[0][0]) > FORMAT_VERSION:
                raise InputError(f"{path} is from a later release (format {version}): upgrade")
            with self._transaction() as database:
                database.executescript(_SCHEMA)
        except InputError:
            self.close()
            raise

    def close(self) -> None:
        """Lets go of the file."""
        with self._lock:
            self._database.close()

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._database:
                yield self._database
        except sqlite3.OperationalError as error:
            raise InputError(
                f"cannot store results in {self._path or 'TMPDIR'}: {error}"
            ) from error
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{self._path} is damaged ({error}): delete it, and track again"
            ) from error

    def _ask(self, query: str, *values: object) -> list[Any]:
        with self._transaction() as database:
            return database.execute(query, values).fetchall()

    def put(self, frame: int, rows: Iterable[tuple[int, Target, Found]]) -> None:
        """Stores what each origin found of its target in one frame."""
        packed = [(origin, str(t), frame, x.confidence, _packed(x)) for origin, t, x in rows]
        with self._transaction() as database:
            database.executemany("INSERT OR REPLACE INTO found VALUES (?, ?, ?, ?, ?)", packed)

    def get(self, target: Target, frame: int, origin: int | None = None) -> Found | None:
        """What `origin` found in a frame or, without one, what was found there last."""
        rows = self._ask(
            "SELECT confidence, data FROM found WHERE target = ? AND frame = ?"
            " AND origin = coalesce(?, origin) ORDER BY rowid DESC LIMIT 1",
            *(str(target), frame, origin),
        )
        return _unpacked(target, *rows[0]) if rows else None

    def confidences(self, target: Target) -> list[tuple[int, int, float]]:
        """The origin, frame and confidence of each of a target's rows, oldest first."""
        query = "SELECT origin, frame, confidence FROM found WHERE target = ? ORDER BY +rowid"
        return self._ask(query, str(target))

    def extent(self, origin: int) -> tuple[int, int] | tuple[None, None]:
        """The first and the last frame that an origin has a row for."""
        of = "(frame) FROM found WHERE origin = ?"
        return self._ask(f"SELECT (SELECT min{of}), (SELECT max{of})", origin, origin)[0]

    def settle(self, origin: int, first: int, tried: int) -> None:
        """Ends a correction that was `tried` back to some frame. It holds from `first` on."""
        with self._transaction() as database:
            database.execute("DELETE FROM found WHERE origin = ? AND frame < ?", (origin, first))
            database.execute("INSERT OR REPLACE INTO settled VALUES (?, ?)", (origin, tried))

    def is_settled(self, origin: int, frame: int) -> bool:
        """Whether a correction has been tried as far back as `frame`."""
        return bool(
            self._ask("SELECT 1 FROM settled WHERE origin = ? AND tried <= ?", origin, frame)
        )

    def keep_only(self, origins: Collection[int], target: Target | None = None) -> None:
        """Drops the rows of all other origins: everywhere, or for one target."""
        query = "SELECT DISTINCT origin FROM found WHERE target = coalesce(?, target)"
        gone = [row for row in self._ask(query, target and str(target)) if row[0] not in origins]
        with self._transaction() as database:
            for table in ("found", "settled"):
                database.executemany(f"DELETE FROM {table} WHERE origin = ?", gone)
