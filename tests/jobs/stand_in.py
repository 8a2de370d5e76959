"""A tracker that holds each prompt in place, so that file handling is tested without compiling."""

import copy
import os
import shutil
import sys
import tempfile

import numpy as np

from dmp_jax.cli import tracker_flags
from dmp_jax.cli.main import main
from dmp_jax.jobs import pipeline  # noqa: F401  So that forked processes need not import it.
from dmp_jax.media.indexed import ids_in
from dmp_jax.prompts.boxes import filled
from dmp_jax.tracking.result import Result


class StandIn:
    def __init__(self, on_step=lambda: None):
        self._on_step = on_step
        self.reset()

    def reset(self, frame=0):
        self.frame, self.ids, self.point_ids, self._mask, self._points = frame, (), (), 0, {}

    def needs_features(self, points):
        return False

    def segmenter(self, clicks=False):
        return None

    def segment(self, rgb, clicks=(), box=None, mask=None):
        return filled(box, rgb.shape)

    def copy(self, device):
        return StandIn(self._on_step)

    def fork(self):
        return copy.copy(self)

    def remove(self, *ids, points=()):
        self._mask = self._mask * ~np.isin(self._mask, ids)
        self._points = {k: xy for k, xy in self._points.items() if k not in points}
        self.ids, self.point_ids = tuple(k for k in self.ids if k not in ids), tuple(self._points)

    def step(self, rgb, mask=None, points=None, boxes=None, clicks=None, absent=(), features=None):
        self._on_step()
        held = self._mask + np.zeros(rgb.shape[:2], np.uint8)
        drawn = {k: mask == k for k in ids_in(mask)}
        drawn |= {k: filled(box, held.shape) for k, box in (boxes or {}).items()}
        held[np.isin(held, absent)] = 0
        for number, inside in drawn.items():
            held[held == number], held[inside] = 0, number
        self._mask, self._points, self.frame = held, self._points | (points or {}), self.frame + 1
        self.ids, self.point_ids = tuple(sorted({*self.ids, *drawn})), tuple(self._points)
        xy = np.reshape(list(self._points.values()), (-1, 2))
        sure, ones = {k: float(k in held) for k in self.ids}, np.ones(len(xy))
        return Result(self.frame - 1, held, sure, self.point_ids, xy, ones > 0, ones)


def install(replace, on_step=lambda: None):
    replace(tracker_flags, "make_tracker", lambda values: StandIn(on_step))
    replace(tracker_flags, "record", lambda values, tracker: {"preset": values.preset})
    replace(tracker_flags, "announce", lambda values: None)


def run_until_signal(words, number, countdown, moving, scratch):
    """The body of a process that signals itself at a frame, or while `moving` files into place."""
    calls, move = iter(range(10**6)), shutil.move

    def count():
        if next(calls) == countdown:
            os.kill(os.getpid(), number)

    tempfile.tempdir = scratch
    install(setattr, (lambda: None) if moving else count)
    if moving:
        shutil.move = lambda *paths: (count(), move(*paths))
    sys.exit(main(words))
