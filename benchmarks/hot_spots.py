"""The readout and the encoders, against PyTorch and against the machine's rate of products."""

from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import peers
import torch
from timing import DEVICE, race, report
from torch.utils.flop_counter import FlopCounterMode
from transformers import AutoModel

from dmp_jax import Config, load_model
from dmp_jax.common.numerics import pack, product, unit
from dmp_jax.core.affinity import References, readout
from dmp_jax.tracking.networks import features

SLOTS, GRID, CHANNELS, RADIUS = 8, (60, 107), 256, 12
SIDE = 8192 if DEVICE == "cuda" else 2048


@torch.inference_mode()
def kernels(_: Path) -> None:
    """A share counts the products that the plain algorithm needs: for the readout, its window."""
    fast, both = load_model("fast"), load_model("accurate")
    dtype = fast.config.dtype
    cells = unit(jax.random.normal(jax.random.key(0), (SLOTS + 1, *GRID, CHANNELS)))
    labels = jax.random.uniform(jax.random.key(1), (SLOTS, *GRID, 2))
    bank = References(pack(cells[1:], dtype), labels, jnp.ones((SLOTS, 1, 1)))
    read = jax.jit(lambda q, r: readout(q, r, RADIUS, Config.temperature).mean())
    flat = (jax.device_get(x).reshape(-1, x.shape[-1]) for x in (cells[0], cells[1:], labels))
    tensors = [torch.tensor(x, device=DEVICE) for x in flat]
    outside = peers.outside_window(*GRID, RADIUS).to(DEVICE)

    frame = jnp.zeros((480, 854, 3), jnp.uint8)
    resnet = partial(peers.ResNet().eval().to(DEVICE), torch.rand(1, 3, 480, 854, device=DEVICE))
    layers = both.encoder.dino.shape.layers
    dino = AutoModel.from_pretrained(Config.dino, num_hidden_layers=layers).to(DEVICE)
    tokens = partial(dino, torch.rand(1, 3, 30 * 14, 54 * 14, device=DEVICE))
    square = jnp.ones((SIDE, SIDE), dtype)
    multiply = jax.jit(lambda a: product("ik,jk->ij", a, a, dtype))
    pairs = {
        "readout": (partial(read, cells[0], bank), partial(peers.dense_readout, *tensors, outside)),
        "ResNet": (partial(features, fast, frame), resnet),
        "ResNet and DINOv2": (partial(features, both, frame), lambda: (resnet(), tokens())),
    }
    rivals = {f"{name}{i}": run for name, pair in pairs.items() for i, run in enumerate(pair)}
    times = race(rivals | {"product": partial(multiply, square)}, rounds=4)
    rate = 2 * SIDE**3 / times["product"]
    print(f"matrix products in {dtype}: {rate / 1e9:.0f} GFLOP/s")

    dino.set_attn_implementation("eager")  # The counter does not see into fused attention.
    for name, (_, theirs) in pairs.items():
        if name == "readout":
            work = 2 * CHANNELS * SLOTS * int((~outside).sum())
        else:
            with FlopCounterMode(display=False) as counter:
                theirs()
            work = counter.get_total_flops()
        share = f"{name}, at {work / times[f'{name}0'] / rate:.0%} of that rate"
        report(share, times[f"{name}0"], times[f"{name}1"], "PyTorch")
