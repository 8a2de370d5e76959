import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dmp_jax import InputError, Tracker
from dmp_jax.encoders.backbone import load_backbone
from tests.support import SMALL, iou, scene

# As wide as our own features, so that most of the tracker is compiled already.
PROJECTION = np.random.default_rng(0).normal(size=(3, 96)).astype(np.float32) / 40


def colours(rgb, xp=np):
    """Random Fourier features of each 4x4 square's mean colour."""
    means = rgb.reshape(len(rgb) // 4, 4, -1, 4, 3).mean((1, 3), np.float32)
    return xp.concatenate([xp.sin(means @ PROJECTION), xp.cos(means @ PROJECTION)], -1)


@pytest.mark.parametrize("stride", [2, 8])
def test_a_function_in_numpy_and_one_in_jax_give_the_same_cells(stride):
    on_host, traced = load_backbone(colours), load_backbone(lambda x: colours(jnp.asarray(x), jnp))
    assert traced.traceable and not on_host.traceable
    cells = [jax.jit(x.cells, static_argnums=1)(scene(1)[0][0], stride) for x in (on_host, traced)]
    assert cells[0].shape == (144 // stride, 256 // stride, 192)
    np.testing.assert_allclose(*cells, atol=1e-3)


def test_the_tracker_follows_objects_with_it_and_keeps_it(tmp_path):
    frames, truth = scene(3)
    tracker = Tracker(encoder=colours, **SMALL).copy()
    *_, last = tracker.track(frames, truth[0])
    assert tracker.model.encoder.backbone and iou(last.mask == 1, truth[2] == 1) > 0.7
    tracker.save(tmp_path / "s.safetensors")
    with pytest.raises(InputError, match="weights was"):
        Tracker(encoder=lambda x: -colours(x), **SMALL).restore(tmp_path / "s.safetensors")


@pytest.mark.parametrize(
    ("encoder", "cause"),
    [
        (lambda x: colours(x).transpose(2, 0, 1), r"\(rows, columns, channels\), but gave"),
        (lambda x: np.ones((384, 16, 16)), r"but gave \(384, 16, 16\)"),
        (lambda x: np.nan * colours(x), "not finite"),
        (lambda x: {"features": x}, "must return an array"),
        ("backbone.py:encode", "must be a function"),  # Settings from a file never run code.
    ],
)
def test_a_wrong_encoder_is_refused_at_once(encoder, cause):
    with pytest.raises(InputError, match=cause):
        Tracker("fast", **{"encoder": encoder})


def test_the_flag_names_a_function_in_a_file_or_a_module(refused, tmp_path):
    (tmp_path / "mine.py").write_text("def encode(rgb):\n    return rgb[..., 0]")
    job = "demo", "--out", tmp_path / "out", "--encoder"
    refused("but gave (224, 224)", *job, f"{tmp_path / 'mine.py'}:encode")
    refused("FILE.py:FUNCTION", *job, "mine.py")
    refused("gone.py does not exist", *job, "gone.py:encode")
    refused("math has no encode", *job, "math:encode")
    refused("weights does not apply", *job, "math:sin", "--weights=imagenet")
