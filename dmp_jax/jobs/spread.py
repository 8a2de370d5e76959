"""Carries keyframes to the frames beside them, forwards or backwards."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dmp_jax.common.threads import read_ahead
from dmp_jax.jobs.findings import Findings, Target, disagreement, split
from dmp_jax.media.video import Video
from dmp_jax.tracking.tracker import Tracker

_FADED = 1 / 8  # Of the largest disagreement so far.
_UNFAIR = 0.3  # The disagreement that it costs to hand over a whole gap away from the fair share.


class Stretch(NamedTuple):
    """The frames that one target is carried to, in that order, and the origin of those results.

    A correction goes backwards over frames that were already tracked forwards, by its `rival`.
    """

    target: Target
    frames: range
    origin: int
    rival: int | None = None


def origin_of(*causes: object) -> int:
    """A number that changes with anything that results depend on."""
    return int.from_bytes(hashlib.sha256(repr(causes).encode()).digest()[:7])


def handover(comparisons: Sequence[tuple[float, float, float]]) -> int:
    """The last frame that a correction keeps, counted from 0, or -1 for none.

    It is where both directions agree best, each being right from its own keyframe to there. Between
    frames that agree equally, the gap is shared by confidence, so that a direction that saw nothing
    gets none of it.

    Args:
        comparisons: Each frame's disagreement, the correction's confidence and its rival's.
    """
    disagreements, ours, theirs = np.transpose(comparisons)
    share = ours.sum() / (ours.sum() + theirs.sum() + 1e-9)
    places = np.arange(-1, len(comparisons))
    costs = _UNFAIR * abs((places + 1) / len(comparisons) - share)
    return int(places[(costs + np.r_[disagreements[0], disagreements]).argmin()])


def _keep_only(tracker: Tracker, targets: Collection[Target]) -> None:
    objects = (k for k in tracker.ids if ("object", k) not in targets)
    tracker.remove(*objects, points=[k for k in tracker.point_ids if ("point", k) not in targets])


def targets_of(tracker: Tracker) -> list[Target]:
    """All that a tracker follows."""
    objects = [Target("object", number) for number in tracker.ids]
    return objects + [Target("point", name) for name in tracker.point_ids]


def spread(
    tracker: Tracker, video: Video, stretches: Sequence[Stretch], findings: Findings
) -> Iterator[int]:
    """Stores the results of stretches that begin at one frame, and yields each frame's number.

    `tracker` has just seen the frame before, and loses each target that is done. A correction is
    done early if it has faded: if it now differs far less from its rival than it did.
    """
    active = {stretch.target: stretch for stretch in stretches}
    comparisons: dict[Target, list[tuple[float, float, float]]] = {target: [] for target in active}
    peaks = dict.fromkeys(active, 0.0)
    numbers = max((stretch.frames for stretch in stretches), key=len)
    reading = video.frames if numbers.step > 0 else video.backwards
    for frame in read_ahead(reading(min(numbers), max(numbers) + 1)):
        _keep_only(tracker, active)
        found = split(tracker.step(frame.rgb))
        findings.put(frame.number, ((x.origin, x.target, found[x.target]) for x in active.values()))
        for target, frames, origin, rival in list(active.values()):
            done, history = frame.number == frames[-1], comparisons[target]
            if rival is not None:
                ours, other = found[target], findings.get(target, frame.number, rival)
                apart = disagreement(ours, other, frame.rgb.shape) if other else 1
                history.append((apart, ours.confidence, other.confidence if other else 0))
                peaks[target] = max(peaks[target], apart)
                if faded := apart <= _FADED * peaks[target]:
                    findings.settle(origin, frame.number, 0)
                elif done:
                    findings.settle(origin, frames.start - handover(history), frame.number)
                done |= faded
            if done:
                del active[target]
        yield frame.number
        if not active:
            return
