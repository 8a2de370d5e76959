import csv
import json
from functools import partial

import flax.linen as nn
import jax
import numpy as np
import pytest
import safetensors.numpy

from dmp_jax import InputError
from dmp_jax.common import convolution
from pathtracker_jax.experiments.config import RECIPES
from pathtracker_jax.experiments.task import AnswerTask
from pathtracker_jax.models import kinetics, volume
from pathtracker_jax.models.i3d import BLOCKS, I3D
from pathtracker_jax.models.network import initial_variables

CLIPS = np.random.default_rng(0).integers(0, 256, (2, 17, 40, 35, 3), np.uint8)
CLIPS[1] //= 4
PYTORCH_LOGITS = [-2.8382, -1.77408]


def pytorch_checkpoint():
    """Seeded weights under pytorch-i3d's names."""
    units = {
        "Conv3d_1a_7x7": (64, 3, 7),
        "Conv3d_2b_1x1": (64, 64, 1),
        "Conv3d_2c_3x3": (192, 64, 3),
    }
    inputs = 192
    for block, (b0, b1, b2, b3, neck1, neck2) in BLOCKS.items():
        narrow = {"b0": b0, "b1a": neck1, "b2a": neck2, "b3b": b3}
        units |= {f"{block}.{name}": (n, inputs, 1) for name, n in narrow.items()}
        units |= {f"{block}.b1b": (b1, neck1, 3), f"{block}.b2b": (b2, neck2, 3)}
        inputs = b0 + b1 + b2 + b3
    rng = np.random.RandomState(0)
    tensors = {"logits.weight": rng.randn(1, 1024, 1, 1, 1) / 32, "logits.bias": np.zeros(1)}
    for name, (outputs, inputs, size) in units.items():
        kernel = rng.randn(outputs, inputs, size, size, size)
        tensors[f"{name}.conv3d.weight"] = kernel * np.sqrt(2 / kernel[0].size)
        for kind, mean in (("weight", 1), ("bias", 0), ("running_mean", 0), ("running_var", 1)):
            tensors[f"{name}.bn.{kind}"] = mean + rng.uniform(-0.2, 0.2, outputs)
    return {name: x.astype(np.float32) for name, x in tensors.items()}


def shapes(module):
    return jax.eval_shape(partial(initial_variables, module), jax.random.key(0))


def test_an_imported_checkpoint_gives_pytorch_s_output(tmp_path):
    tensors = pytorch_checkpoint()
    safetensors.numpy.save_file(tensors, tmp_path / "i3d.safetensors")
    variables = AnswerTask(
        RECIPES["i3d"].changed(kinetics=f"{tmp_path}/i3d.safetensors")
    )._pretrained
    head = {"kernel": tensors["logits.weight"].reshape(-1, 1), "bias": tensors["logits.bias"]}
    variables["params"]["logits"] = head
    logits = jax.jit(I3D(kinetics=True).apply)(variables, CLIPS).logit
    np.testing.assert_allclose(logits, PYTORCH_LOGITS, rtol=1e-3)


def test_those_logits_are_pytorch_s():
    torch = pytest.importorskip("torch", reason="needs torch, which is not a dependency")
    from benchmarks import peer_i3d

    model = peer_i3d.I3D().eval()
    model.load_state_dict({name: torch.tensor(x) for name, x in pytorch_checkpoint().items()})
    logits = model(torch.tensor(CLIPS / 127.5 - 1).float().movedim(-1, 1))
    np.testing.assert_allclose(logits.detach().numpy(), PYTORCH_LOGITS, rtol=1e-4)


@pytest.mark.parametrize("stream", ["rgb", "flow"])
def test_every_tensor_of_deepmind_s_checkpoint_finds_its_place(shared, stream, tmp_path):
    lines = (shared / f"pathtracker/{stream}_imagenet.keys.tsv").read_text().splitlines()
    rows = list(csv.DictReader(lines, delimiter="\t"))
    tensors = {r["key"]: np.full(json.loads(r["shape"]), 2 + i, "f2") for i, r in enumerate(rows)}
    np.savez(tmp_path / "i3d.npz", **tensors)
    loaded, expected = kinetics.load(tmp_path / "i3d.npz"), shapes(I3D(kinetics=True))
    del expected["params"]["logits"]
    assert jax.tree.map(np.shape, loaded) == jax.tree.map(np.shape, expected)
    found = {value for x in jax.tree.leaves(loaded) for value in np.unique(x)}
    assert found - {0, 1} == {2 + i for i, row in enumerate(rows) if "Logits" not in row["key"]}


def test_a_pickle_and_a_partial_checkpoint_are_refused(tmp_path):
    (tmp_path / "rgb.pt").write_bytes(b"\x80\x02.")
    np.savez(tmp_path / "part.npz", other=np.zeros(1))
    for name, cause in (("rgb.pt", "is a pickle"), ("part.npz", "not a whole I3D")):
        with pytest.raises(InputError, match=cause):
            kinetics.load(tmp_path / name)


def test_the_network_has_the_published_size():
    variables = shapes(I3D())
    del variables["params"]["logits"]
    assert sum(x.size for x in jax.tree.leaves(variables)) == 12_294_544


@pytest.mark.parametrize(
    ("size", "clip"),
    [
        (7, (8, 10, 9)),
        (7, (5, 8, 8)),
        (3, (3, 5, 4)),
        (3, (2, 3, 3)),
        (3, (4, 2, 2)),
        (3, (2, 1, 1)),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_convolutions_and_their_gradients_equal_the_direct_ones(size, clip, dtype, monkeypatch):
    monkeypatch.setattr(volume, "_WIDE", 9 if clip[0] == 3 else 99)
    rng = np.random.default_rng(0)
    x, kernel = (rng.normal(size=s).astype("f4") for s in ((2, *clip, 3), (size,) * 3 + (3, 4)))

    def run(convolve):
        loss = jax.value_and_grad(lambda *a: jax.numpy.sin(convolve(*a) / 30).sum(), (0, 1))
        return jax.tree.leaves(jax.jit(loss)(x, kernel))

    direct = partial(convolution.direct, stride=1 + (size == 7), padding="SAME", dtype="float32")
    for ours, theirs in zip(run(partial(volume.convolve, dtype=dtype)), run(direct), strict=True):
        tolerance = 1e-4 if dtype == "float32" else 0.02 * max(abs(theirs).max(), ours.ndim == 0)
        np.testing.assert_allclose(ours, theirs, atol=tolerance)


@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (2, 2)])
def test_pooling_equals_flax_s(size, stride):
    x, window = CLIPS[:, :5, :2, :7].astype("f4"), ((size,) * 3, (stride,) * 3)
    pooled = jax.jit(lambda x: volume.max_pool(x, *window))(x)
    np.testing.assert_array_equal(pooled, nn.max_pool(x, *window, "SAME"))
