"""Names the frames that a user should check: where an object was lost, or its mask is doubtful."""

from collections.abc import Collection, Iterator

from dmp_jax.tracking.result import DOUBTFUL, Result

_KINDS = ("not tracked", "lost", "doubtful")


class Runs:
    """Runs of consecutive frames. Beyond those that are `named`, frames are only counted."""

    def __init__(self, named: float) -> None:
        self._runs: list[list[int]] = []
        self._named, self._more, self.last = named, 0, -1

    def __bool__(self) -> bool:
        """Whether there is any frame."""
        return bool(self._runs)

    def add(self, frame: int) -> None:
        self.last = frame
        if self._runs and self._runs[-1][1] == frame - 1:
            self._runs[-1][1] = frame
        elif len(self._runs) < self._named:
            self._runs.append([frame, frame])
        else:
            self._more += 1

    def __str__(self) -> str:
        """For example "frames 3-5, 9"."""
        spans = ", ".join(f"{a}" if a == b else f"{a}-{b}" for a, b in self._runs)
        noun = "frame" if spans.isdecimal() else "frames"
        return f"{noun} {spans}" + f" and {self._more} more" * bool(self._more)


class Doubts:
    """Takes results in the order of their frames.

    Args:
        expected: Objects that should be in every result.
        named: How many runs of frames are named for each object and kind of doubt.
    """

    def __init__(self, expected: Collection[int] = (), named: float = 8) -> None:
        self._expected, self._named = expected, named
        self._found: dict[int, dict[str, Runs]] = {}

    def add(self, frame: int, result: Result) -> None:
        """Notes the objects that are lost or doubtful in this frame."""
        kinds = dict.fromkeys({*self._expected} - result.confidence.keys(), "not tracked")
        for number, confidence in result.confidence.items():
            if confidence < DOUBTFUL:
                kinds[number] = "doubtful" if confidence else "lost"
        for number, kind in kinds.items():
            self._found.setdefault(number, {}).setdefault(kind, Runs(self._named)).add(frame)

    def lines(self) -> Iterator[str]:
        """A sentence for each object that needs a look."""
        for number, kinds in sorted(self._found.items()):
            parts = (f"{kind} in {kinds[kind]}" for kind in _KINDS if kind in kinds)
            yield f"Object {number} is {'; '.join(parts)}."
