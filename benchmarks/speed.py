"""Times everything that a user can call, beside its peer.

Needs torch, torchvision and transformers, and opencv-contrib-python-headless for TV-L1.
"""

import os
import tempfile
from pathlib import Path

import challenge
import hot_spots
import jax
import tracking
import training
import transformers
from absl import app, flags, logging
from timing import DEVICE

from dmp_jax.common.commands.dispatch import reuse_freed_memory
from dmp_jax.common.devices import device_name, product_dtype

PARTS = {
    "kernels": hot_spots.kernels,
    "headline": tracking.headline,
    "on_device": tracking.on_device,
    "inputs": tracking.inputs,
    "starts": tracking.starts,
    "evaluation": tracking.evaluation,
    "generator": challenge.generator,
    "i3d": challenge.i3d,
    "flow": challenge.tvl1,
    "predict": challenge.predict,
    "training": training.training,  # Last, since it splits a CPU into devices.
}
CHOSEN = flags.DEFINE_list("parts", list(PARTS), "What to time.")
flags.register_validator("parts", lambda x: {*x} <= {*PARTS}, f"choose from {', '.join(PARTS)}")


def main(_: list[str]) -> None:
    """Prints the figures. Each part gets a folder to work in."""
    logging.set_verbosity(logging.WARNING)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    print(f"JAX on {device_name()} in {product_dtype('auto')}, PyTorch on {DEVICE}")
    with tempfile.TemporaryDirectory() as scratch:
        # The commands that we start share this cache, so each shape is compiled once.
        cache = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", f"{scratch}/xla")
        jax.config.update("jax_compilation_cache_dir", cache)
        for part in (x for x in PARTS if x in CHOSEN.value):
            print(f"\n# {part}", flush=True)
            Path(scratch, part).mkdir()
            PARTS[part](Path(scratch, part))


if __name__ == "__main__":
    reuse_freed_memory()
    app.run(main)
