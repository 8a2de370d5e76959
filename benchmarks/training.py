"""A reconstruction step against the same step in PyTorch, the dataset build and the loader."""

import itertools
from functools import partial
from pathlib import Path

import clip
import numpy as np
import peers
import torch
from absl import flags
from timing import DEVICE, our_step, race, report

from dmp_jax import read_frames
from dmp_jax.common.devices import product_dtype, split_cpu
from dmp_jax.common.store import Store
from dmp_jax.core.colour import to_lab
from dmp_jax.data import catalogue, clips, loader
from dmp_jax.training.config import LoopConfig, TaskConfig
from dmp_jax.training.task import ReconstructionTask

BATCH = flags.DEFINE_integer("batch", 8, "Pairs of frames per step.")
CROP = flags.DEFINE_integer("crop", 256, "The side of a crop.")
DTYPES = flags.DEFINE_list("peer_dtypes", None, "PyTorch's types, if not all that the device has.")


def training(folder: Path) -> None:
    """On one video of 720p."""
    (videos := folder / "videos").mkdir()
    clip.write_clip(videos / "clip.mp4", frames := 600, 720)
    build = clip.run("dmp_jax", "build", "video_folder", "--source", videos, "--data_dir", folder)
    decode = race({"all": lambda: sum(1 for _ in read_frames(videos / "clip.mp4"))}, 1)["all"]
    report(f"dmp build, {frames} frames", build.seconds / frames, decode / frames, "decoding alone")

    config = TaskConfig(crop=CROP.value, channels="a", full_colour=0.0, distil=0.0)
    source = catalogue.open_dataset("video_folder", Store(str(folder))).as_data_source(
        split="train"
    )
    batches = partial(loader.batches, source, partial(clips.sample, config), BATCH.value, 0, 0)
    batch = next(batches())

    split_cpu(BATCH.value)
    ours = our_step(ReconstructionTask(config), LoopConfig(optimiser="adam"), batch)
    model = peers.Reconstructor(config.width, config.crop, config.radius, config.temperature)
    adam = torch.optim.AdamW(model.to(DEVICE).parameters())
    lab = torch.tensor(np.moveaxis(to_lab(batch["frames"]), -1, 2).copy(), device=DEVICE)
    gains = torch.tensor(batch["gains"], device=DEVICE)

    def theirs(mixed: bool) -> None:
        adam.zero_grad()
        with torch.autocast(DEVICE, torch.bfloat16, enabled=mixed):
            loss = model(lab, gains)
        loss.backward()
        adam.step()

    dtypes = DTYPES.value or dict.fromkeys(("float32", product_dtype("auto")))
    rivals = {"ours": ours} | {dtype: partial(theirs, dtype == "bfloat16") for dtype in dtypes}
    times = race(rivals, rounds=12)  # The first steps are slow, while the heap grows.
    times |= race({"loader": lambda: sum(1 for _ in itertools.islice(batches(), 20))}, 3)
    for peer in dtypes:
        report("training step", times["ours"], times[peer], f"PyTorch in {peer}")
    report("loading a batch", times["loader"] / 20, times["ours"], "our step")
