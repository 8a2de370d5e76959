import jax
import numpy as np
import pytest

import dmp_jax
from dmp_jax.tracking.model import empty_state
from tests.support import SMALL, iou, scene


def test_init_and_step_work_under_vmap_and_scan():
    model = dmp_jax.load_model("fast", **SMALL)
    frames, truth = (np.stack(x) for x in zip(scene(4), scene(4, seed=1), strict=True))
    frames[1], truth[1] = frames[1, :, ::-1], truth[1, :, ::-1]

    def track(frames, mask):
        state = dmp_jax.init(model, frames[0], mask, objects=2)
        return jax.lax.scan(lambda s, frame: dmp_jax.step(model, s, frame), state, frames[1:])[1]

    masks = np.asarray(jax.jit(jax.vmap(track))(frames, truth[:, 0]).mask)
    assert masks.shape == truth[:, 1:].shape
    assert min(iou(masks[v, -1] == k, truth[v, -1] == k) for v in (0, 1) for k in (1, 2)) > 0.75
    *_, last = dmp_jax.Tracker("fast", **SMALL).track(frames[0], truth[0, 0])
    assert (masks[0, -1] == last.mask).mean() > 0.997


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
@pytest.mark.parametrize("preset", dmp_jax.PRESETS)
def test_the_step_lowers_for_accelerators(preset, platform, tiny_dino):
    model = dmp_jax.load_model(preset, dino=tiny_dino, dtype="bfloat16")
    state = empty_state.eval_shape(model, (480, 854), 3)
    frame = jax.ShapeDtypeStruct((480, 854, 3), np.uint8)
    exported = jax.export.export(dmp_jax.step, platforms=[platform])(model, state, frame)
    assert exported.platforms == (platform,)
    assert exported.out_avals[-2].shape == (480, 854)
    assert exported.mlir_module().count("stablehlo.convolution") >= 13  # None is left to Winograd.
