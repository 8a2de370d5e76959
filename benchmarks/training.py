"""A reconstruction step against the same step in PyTorch, and the loader. Needs torch."""

import itertools
from functools import partial

import numpy as np
import peers
import torch
from absl import app, flags
from timing import DEVICE, our_step, race, report

from dmp_jax.cli.dispatch import reuse_freed_memory
from dmp_jax.core.colour import to_lab
from dmp_jax.data import catalogue, clips, loader
from dmp_jax.io.store import Store
from dmp_jax.runtime import device_name, product_dtype, use_compilation_cache
from dmp_jax.training.config import LoopConfig, TaskConfig
from dmp_jax.training.task import ReconstructionTask

DATA = flags.DEFINE_string("data_dir", None, "Holds a built video_folder.", required=True)
BATCH = flags.DEFINE_integer("batch", 8, "Pairs of frames per step.")
CROP = flags.DEFINE_integer("crop", 256, "The side of a crop.")


def main(_: list[str]) -> None:
    """Prints the ratios."""
    use_compilation_cache()
    config = TaskConfig(crop=CROP.value, channels="a", full_colour=0.0, distil=0.0)
    source = catalogue.open_dataset("video_folder", Store(DATA.value)).as_data_source(split="train")
    batches = partial(loader.batches, source, partial(clips.sample, config), BATCH.value, 0, 0)
    batch = next(batches())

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

    dtypes = dict.fromkeys(("float32", product_dtype("auto")))
    times = race(
        {
            "ours": ours,
            **{dtype: partial(theirs, dtype == "bfloat16") for dtype in dtypes},
            "loader": lambda: sum(1 for _ in itertools.islice(batches(), 20)),
        },
        rounds=3,
    )
    print(f"JAX on {device_name()}, PyTorch on {DEVICE}")
    for peer in dtypes:
        report("training step", times["ours"], times[peer], f"PyTorch in {peer}")
    report("loading a batch", times["loader"] / 20, times["ours"], "our step")


if __name__ == "__main__":
    reuse_freed_memory()
    app.run(main)
