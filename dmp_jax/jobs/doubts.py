"""Names the frames that a user should check: where an object was lost, or its mask is doubtful."""

from collections.abc import Iterator

from dmp_jax.tracking.result import Result

DOUBTFUL = 0.6  # The confidence below which a mask is named.
_NAMED = 8  # Runs of frames for each object and kind. Later ones are only counted.


class _Runs:
    """Runs of consecutive frames, in fixed memory."""

    def __init__(self) -> None:
        self._runs: list[list[int]] = []
        self._more = 0

    def add(self, frame: int) -> None:
        if self._runs and self._runs[-1][1] == frame - 1:
            self._runs[-1][1] = frame
        elif len(self._runs) < _NAMED:
            self._runs.append([frame, frame])
        else:
            self._more += 1

    def __str__(self) -> str:
        spans = ", ".join(f"{a}" if a == b else f"{a}-{b}" for a, b in self._runs)
        noun = "frame" if spans.isdecimal() else "frames"
        return f"{noun} {spans}" + f" and {self._more} more" * bool(self._more)


class Doubts:
    """Takes results in the order of their frames."""

    def __init__(self) -> None:
        self._found: dict[int, dict[str, _Runs]] = {}

    def add(self, frame: int, result: Result) -> None:
        """Notes the objects that are lost or doubtful in this frame."""
        for number, confidence in result.confidence.items():
            if confidence < DOUBTFUL:
                kind = "doubtful" if confidence else "lost"
                self._found.setdefault(number, {}).setdefault(kind, _Runs()).add(frame)

    def lines(self) -> Iterator[str]:
        """A sentence for each object that needs a look."""
        for number, kinds in sorted(self._found.items()):
            parts = (f"{kind} in {kinds[kind]}" for kind in ("lost", "doubtful") if kind in kinds)
            yield f"Object {number} is {'; '.join(parts)}."
