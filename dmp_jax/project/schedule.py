"""Which frames each keyframe is carried to, and which of those are still to be tracked.

Results are stored under a hash of what they were tracked from. So an edit puts exactly the frames
that depend on it out of date, and undoing it brings their results back.
"""

from collections.abc import Iterator
from typing import NamedTuple

from dmp_jax.jobs.findings import Findings
from dmp_jax.jobs.spread import Stretch, origin_of
from dmp_jax.project.document import Document, Item


class Reach(NamedTuple):
    """A stretch, and the keyframes that a tracker must see first. The last is its own."""

    stretch: Stretch
    keyframes: tuple[int, ...]


def reaches(document: Document, item: Item, length: int) -> Iterator[Reach]:
    """What each keyframe reaches in a video of `length` frames: backwards, then forwards."""
    frames = sorted(item.keyframes)
    drawn = [frame for frame in frames if not item.keyframes[frame].absent]
    if not drawn:
        return
    settings = sorted(x for x in document.settings.items() if x[0] not in ("segmenter", "sam"))
    rival, earlier, absences = None, drawn[:1], item.absences
    for before, frame, after in zip([-1, *frames], frames, [*frames[1:], length], strict=False):
        # The drawing before stays in memory, as after `Tracker.step`. An absence depends on it.
        seen, absent = tuple(dict.fromkeys([*earlier, frame])), item.keyframes[frame].absent
        marks = [
            (t, item.keyframes[t].mask, item.keyframes[t].xy) for t in (seen if absent else [frame])
        ]
        cause = document.preset, settings, item.target, marks
        back = Stretch(item.target, range(frame - 1, before, -1), origin_of(cause, rival), rival)
        forth = Stretch(item.target, range(frame + 1, after), rival := origin_of(cause))
        for stretch in (back, forth):
            if stretch.frames and not any(stretch.frames[0] in gap for gap in absences):
                yield Reach(stretch, seen)
        earlier = earlier if absent else [frame]


def remainder(stretch: Stretch, span: range, findings: Findings) -> range:
    """The frames of a stretch that must still be tracked to cover `span`, in their order."""
    frames = stretch.frames
    low, high = findings.extent(stretch.origin)
    if frames.step > 0:
        due = range(frames.start if high is None else high + 1, min(frames.stop, span.stop))
        return due if due.stop > span.start else due[:0]
    floor = max(frames[-1], span.start)
    if stretch.rival is None:
        due = range(frames.start if low is None else low - 1, floor - 1, -1)
    else:  # Where a correction hands over is known only from all of its frames.
        due = range(frames.start, floor - 1, -1)
        due = due[:0] if findings.is_settled(stretch.origin, floor) else due
    return due if floor < span.stop else due[:0]


def runs(document: Document, length: int, findings: Findings) -> list[list[Reach]]:
    """What is left to track, in order. Stretches that begin alike share a tracker, and compete."""
    groups: dict[tuple[int, int], list[Reach]] = {}
    for item in document.items:
        for stretch, keyframes in reaches(document, item, length):
            if due := remainder(stretch, document.span, findings):
                reach = Reach(stretch._replace(frames=due), keyframes)
                groups.setdefault((due.start - due.step, due.step), []).append(reach)
    # By frame, since a correction is compared with what the keyframe before it gave.
    return [groups[key] for key in sorted(groups)]
