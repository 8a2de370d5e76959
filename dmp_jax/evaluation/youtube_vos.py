"""The YouTube-VOS protocol: objects may start late, and only the listed frames are kept."""

import dataclasses
import json
from functools import partial
from pathlib import Path

import numpy as np

from dmp_jax.common.errors import InputError, first_line
from dmp_jax.data import layouts
from dmp_jax.evaluation import benchmark, davis
from dmp_jax.evaluation.benchmark import Job
from dmp_jax.media.indexed import read_ids
from dmp_jax.media.video import Video, open_video
from dmp_jax.prompts.timeline import Prompts
from dmp_jax.tracking.result import Tracked


@dataclasses.dataclass(frozen=True)
class _Clip:
    """`objects` lists each id's frames by name; the first of them is its prompt."""

    name: str
    video: Video
    annotations: Path
    objects: dict[int, list[str]]

    @property
    def kept(self) -> list[str]:
        """The frames that are submitted."""
        return sorted({frame for frames in self.objects.values() for frame in frames})

    def prompts(self) -> Prompts:
        """Each object where it starts, and nothing else of the annotations."""
        numbers = {image.stem: number for number, image in enumerate(self.video.images)}
        if missing := set(self.kept) - set(numbers):
            raise InputError(f"{self.video.path} lacks frame {min(missing)}")
        prompts = Prompts()
        for start in {frames[0] for frames in self.objects.values()}:
            ids = read_ids(self.annotations / f"{start}.png")
            new = [number for number, frames in self.objects.items() if frames[0] == start]
            prompts.masks[numbers[start]] = ids * np.isin(ids, new)
        return prompts

    def score(self, predictions: Path) -> list[davis.ObjectScore]:
        """Each object, on its later frames that have a true mask."""
        scores = []
        for number, frames in self.objects.items():
            scored = tuple(x for x in frames[1:] if (self.annotations / f"{x}.png").exists())
            sequence = davis.Sequence(self.name, self.video, self.annotations, scored, False)
            if scored:
                scores += davis.score(sequence, predictions, [number], max(self.objects))
        return scores


def _save(kept: set[str], folder: Path, tracked: Tracked) -> None:
    benchmark.save_masks(folder, (pair for pair in tracked if pair[0].name in kept))


class YoutubeVos:
    """Tracks on every frame where `<split>_all_frames` is there."""

    name, folder = "youtube-vos", "masks"

    def __init__(self, root: Path, split: str) -> None:
        splits = layouts.youtube_vos(root)
        if split not in splits:
            raise InputError(f"{root} has no split {split!r}: it has {', '.join(splits)}")
        self._split, self._clips = split, []
        listed = json.loads((root / split / "meta.json").read_bytes())["videos"]
        for name, frames, annotations in (x for x in splits[split] if x.name in listed):
            try:
                objects = {int(k): sorted(v["frames"]) for k, v in listed[name]["objects"].items()}
            except (KeyError, TypeError, ValueError) as error:
                raise InputError(f"meta.json is wrong for {name}: {first_line(error)}") from error
            dense = root / f"{split}_all_frames" / "JPEGImages" / name
            video = open_video(dense if dense.is_dir() else frames)
            self._clips.append(_Clip(name, video, annotations, objects))

    def jobs(self) -> list[Job]:
        """The sequences."""
        return [Job(x.name, x.video, x.prompts, partial(_save, set(x.kept))) for x in self._clips]

    def finish(self, predictions: Path, out: Path) -> str:
        """Scores the training split, whose masks are public; zips any other."""
        if self._split == "train":
            scores = [score for x in self._clips for score in x.score(predictions / x.name)]
            return davis.write_tables(out, self._split, scores)
        names = (f"{clip.name}/{frame}.png" for clip in self._clips for frame in clip.kept)
        return benchmark.write_submission(out, predictions, names, "Annotations/")
