"""Writes TensorBoard curves and pictures, without TensorFlow."""

import time

import numpy as np
from jaxtyping import UInt8
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from dmp_jax.common.store import Store
from dmp_jax.media.frames import encode_jpeg


class Curves:
    """One event file under `curves/`. It supersedes what an earlier start logged after `step`."""

    def __init__(self, store: Store, step: int) -> None:
        self._store = store
        self._name = f"curves/events.out.tfevents.{time.time_ns()}"
        (store.mirror / "curves").mkdir(parents=True, exist_ok=True)
        self._write(Event(file_version="brain.Event:2"))
        self._write(Event(step=step + 1, session_log=SessionLog(status=SessionLog.START)))

    def _write(self, event: Event) -> None:
        event.wall_time = time.time()
        with (self._store.mirror / self._name).open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())

    def scalars(self, step: int, values: dict[str, float]) -> None:
        """Adds a point to each curve."""
        points = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self._write(Event(step=step, summary=Summary(value=points)))

    def picture(self, step: int, tag: str, rgb: UInt8[np.ndarray, "H W 3"]) -> None:
        """Adds a picture."""
        data = encode_jpeg(rgb)
        image = Summary.Image(height=len(rgb), width=rgb.shape[1], encoded_image_string=data)
        value = Summary.Value(tag=f"pictures/{tag}", image=image)
        self._write(Event(step=step, summary=Summary(value=[value])))

    def publish(self) -> None:
        """Uploads the file, if the workdir is remote."""
        self._store.push(self._name)
