"""Saves one step's gradients and batch statistics: gradients.py OUT TEACHER [PORT PROCESS]."""

import sys

import jax

if len(sys.argv) > 3:
    address = f"127.0.0.1:{sys.argv[3]}"
    jax.distributed.initialize(
        address,
        2,
        int(sys.argv[4]),
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
    )

from functools import partial

import cv2
import numpy as np
import optax

from dmp_jax.data import clips, demo, loader
from dmp_jax.encoders import resnet
from dmp_jax.training.config import TaskConfig
from dmp_jax.training.step import initial_state, make_step, replicate, shard
from dmp_jax.training.task import ReconstructionTask

# One form of convolution at any batch size. Two round differently, which can flip a ReLU.
resnet._winograd_pays = lambda shape: False
config = TaskConfig(crop=32, dtype="float32", teacher=sys.argv[2])
frames = [cv2.imencode(".png", rgb)[1].tobytes() for rgb, _ in demo.render(8, 72)]
source = [{"name": "demo", "rate": 10.0, "frames": frames}] * 3
batch = next(loader.batches(source, partial(clips.sample, config), 8, 0, 0))

task, keep_gradients = ReconstructionTask(config), optax.trace(0.0)
state, frozen = replicate((jax.jit(partial(initial_state, task, keep_gradients, 0))(), task.frozen))
flags = np.zeros((jax.local_device_count(), 2), np.int32)
state, *_ = make_step(task, keep_gradients, 0)(state, frozen, shard(batch), flags)
leaves = jax.tree.leaves_with_path({"gradients": state.optimiser.trace, "stats": state.batch_stats})
np.savez(sys.argv[1], devices=jax.device_count(), **{jax.tree_util.keystr(p): x for p, x in leaves})
