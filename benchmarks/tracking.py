"""The readout and `dmp track --preset fast` against the dense PyTorch recipe. Needs torch."""

import tempfile
from pathlib import Path

import clip
import jax
import jax.numpy as jnp
import peers
import torch
from absl import app, flags
from timing import DEVICE, race, report

from dmp_jax import Config
from dmp_jax.core.affinity import References, readout
from dmp_jax.core.numerics import pack, unit
from dmp_jax.runtime import device_name

FRAMES = flags.DEFINE_integer("frames", 200, "The length of the 480p clip.")
SLOTS, GRID, CHANNELS, RADIUS = 8, (60, 107), 256, 12


@torch.inference_mode()
def main(_: list[str]) -> None:
    """Prints the ratios."""
    with tempfile.TemporaryDirectory() as scratch:
        clip.write_clip(Path(scratch), FRAMES.value, 480)
        clip.track(Path(scratch), "--preset=fast", "--end=1")  # Fills the compilation cache.
        whole = clip.track(Path(scratch), "--preset=fast")[0]

    features = unit(jax.random.normal(jax.random.key(0), (SLOTS + 1, *GRID, CHANNELS)))
    labels = jax.random.uniform(jax.random.key(1), (SLOTS, *GRID, 2))
    query = features[0]
    read = jax.jit(
        lambda q, r: readout(q, r, RADIUS, Config.temperature, None, Config.rivalry).mean()
    )
    ones = jnp.ones((SLOTS, 1, 1))
    rounded, exact = (
        References(pack(features[1:], t), labels, ones) for t in ("bfloat16", "float32")
    )
    flat = (jax.device_get(x).reshape(-1, x.shape[-1]) for x in (query, features[1:], labels))
    tensors = [torch.tensor(x, device=DEVICE) for x in flat]
    outside = peers.outside_window(*GRID, RADIUS).to(DEVICE)
    encoder, frame = peers.ResNet().eval().to(DEVICE), torch.randn(1, 3, 480, 854, device=DEVICE)
    times = race(
        {
            "bfloat16": lambda: read(query, rounded),
            "float32": lambda: read(query, exact),
            "dense": lambda: peers.dense_readout(*tensors, outside),
            "encoder": lambda: encoder(frame),
        },
        rounds=3,
    )
    print(f"JAX on {device_name()}, PyTorch on {DEVICE}")
    for dtype in ("bfloat16", "float32"):
        report(f"readout in {dtype}", times[dtype], times["dense"], "dense readout")
    report(
        f"dmp track --preset fast, per frame of {FRAMES.value}, files to files with start-up",
        whole / FRAMES.value,
        times["dense"] + times["encoder"],
        "dense readout and encoder alone",
    )


if __name__ == "__main__":
    app.run(main)
