"""Loads a project's networks once, and says how far that is."""

import threading
from typing import Any, NamedTuple

import numpy as np
import tqdm
from jaxtyping import UInt8

from dmp_jax.common.config import make_config
from dmp_jax.encoders import published
from dmp_jax.project.project import Project
from dmp_jax.tracking.tracker import Tracker


class Progress(NamedTuple):
    """What is going on, and the share of it that is done, if that is known."""

    text: str
    share: float | None = None


class Models:
    """What fails to load is tried again when it is next needed."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.config = make_config(project.document.preset, **project.document.settings)
        self.progress: Progress | None = None
        self._tracker: Tracker | None = None
        self._compiled = self.config.segmenter != "sam"
        self._lock = threading.RLock()

    def _download(self, name: str, title: str) -> None:
        models = self

        class Bar(tqdm.tqdm):
            def __init__(self, **options: Any) -> None:
                super().__init__(
                    total=options.get("total"), initial=options.get("initial", 0), disable=True
                )

            def update(self, n: float | None = 1) -> None:
                self.n += n or 0
                text = f"Downloading {title}, once: {self.n / 1e6:.0f} MB"
                models.progress = Progress(text, self.n / self.total if self.total else None)

        remedy = (
            "check the network and try again, or restart with --preset fast --segmenter features"
        )
        published.fetch(name, "model.safetensors", remedy, Bar)

    def tracker(self) -> Tracker:
        """The tracker, which only lends its weights: work on a `fork` of it."""
        with self._lock:
            try:
                if not self._tracker:
                    if self.config.dino_share:
                        self._download(self.config.dino, "DINOv2")
                    self.progress = Progress("Loading the tracker")
                    self._tracker = self._project.tracker()
                return self._tracker
            finally:
                self.progress = None

    def for_drawing(self, rgb: UInt8[np.ndarray, "H W 3"]) -> Tracker:
        """The same, once its segmenter is compiled and has encoded this frame."""
        with self._lock:
            tracker = self.tracker()
            try:
                if not self._compiled:
                    self._download(self.config.sam, "SAM 2.1")
                    self.progress = Progress("Compiling the click tool")
                    tracker.segment(rgb, box=(0, 0, rgb.shape[1] // 2, len(rgb) // 2))
                    self._compiled = True
                return tracker
            finally:
                self.progress = None
