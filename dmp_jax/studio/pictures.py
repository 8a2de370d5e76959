"""A video's frames for the page: small ones at once, and exact ones as soon as they are decoded."""

import contextlib
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dmp_jax.common.errors import InputError
from dmp_jax.media import scaling
from dmp_jax.media.frames import Frame, encode_jpeg
from dmp_jax.media.video import Video

PREVIEW = 960  # The longer side.
_DISK = 2**31  # Bytes of previews. Frames beyond them are decoded when they are asked for.
_BEHIND = 20  # Previews begin this far before the frame that the user went to.
_KEPT = 3  # Exact frames.


class RightOfWay:
    """Makes work in the background wait while the user waits."""

    def __init__(self) -> None:
        self._holders, self._changed = 0, threading.Condition()

    @contextlib.contextmanager
    def taken(self) -> Iterator[None]:
        """For the time of a request."""
        with self._changed:
            self._holders += 1
        try:
            yield
        finally:
            with self._changed:
                self._holders -= 1
                self._changed.notify_all()

    def give(self) -> None:
        """Returns when no request is left."""
        with self._changed:
            self._changed.wait_for(lambda: not self._holders)


class Pictures:
    """A thread writes a preview of each frame to a file without a name, so none is left behind.

    It begins wherever the user is. Close it.
    """

    def __init__(self, video: Video, length: int, folder: Path, way: RightOfWay) -> None:
        self._video, self._way = video, way
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._places = np.zeros((length, 2), int)  # Each preview's offset and size.
        self._file_lock, self._decoder_lock = threading.Lock(), threading.Lock()
        self._recent: list[Frame] = []
        self._cursor: Iterator[Frame] = iter(())
        self._due, self._focus, self._closed = length, 0, False
        self._thread = threading.Thread(target=self._prepare, daemon=True)
        self._thread.start()

    @property
    def prepared(self) -> float:
        """The share of frames that have a preview; 1 if no more will."""
        return float((self._places[:, 1] > 0).mean()) if self._thread.is_alive() else 1.0

    def close(self) -> None:
        """Stops the thread, and frees the disk."""
        self._closed = True
        self._thread.join()
        self._file.close()

    def frame(self, number: int) -> Frame:
        """The exact frame."""
        if not 0 <= number < len(self._places):
            raise InputError(f"there is no frame {number}")
        with self._way.taken(), self._decoder_lock:
            if not (found := next((x for x in self._recent if x.number == number), None)):
                # Going on costs more for each frame than seeking does, which skips what it can.
                if not 0 <= number - self._due <= (number - self._video.entry(number)) // 4:
                    self._cursor = self._video.frames(number)
                self._due = len(self._places)
                found = next(x for x in self._cursor if x.number == number)
                self._recent, self._due = [*self._recent, found][-_KEPT:], number + 1
        return found

    def preview(self, number: int) -> bytes:
        """A JPEG of the frame that is at most `PREVIEW` pixels long."""
        if not (0 <= number < len(self._places) and self._places[number, 1]):
            frame, self._focus = self.frame(number), number
            return _preview(frame)
        with self._file_lock:
            self._file.seek(self._places[number, 0])
            return self._file.read(self._places[number, 1])

    def _prepare(self) -> None:
        # A full disk or a bad frame only ends the previews. Asking for that frame names the cause.
        with contextlib.suppress(OSError, InputError):
            while len(missing := np.flatnonzero(self._places[:, 1] == 0)):
                focus = self._focus
                ahead = missing[missing >= focus - _BEHIND]
                for frame in self._video.frames(int(ahead[0] if len(ahead) else missing[0])):
                    self._way.give()
                    if self._closed or not self._add(frame):
                        return
                    following = self._places[frame.number + 1 : frame.number + 2, 1]
                    if following.any() or self._video.entry(self._focus) != self._video.entry(
                        focus
                    ):
                        break

    def _add(self, frame: Frame) -> bool:
        jpeg = _preview(frame)
        with self._file_lock:
            end = self._file.seek(0, 2)
            self._places[frame.number] = end, self._file.write(jpeg)
        return end < _DISK


def _preview(frame: Frame) -> bytes:
    height, width = frame.rgb.shape[:2]
    scale = min(1, PREVIEW / max(height, width))
    size = max(1, round(height * scale)), max(1, round(width * scale))
    return encode_jpeg(scaling.resize_frame(frame.rgb, size), 85)
