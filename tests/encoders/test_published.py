import json
from pathlib import Path

import jax
import numpy as np
import pytest

from dmp_jax.common.config import DINO_SMALL, IMAGENET
from dmp_jax.common.errors import InputError
from dmp_jax.common.weightfile import read_tensors
from dmp_jax.encoders import published
from dmp_jax.encoders.dinov2 import DinoV2
from dmp_jax.encoders.resnet import ResNet18

# Every 997th output for `picture()`: transformers' last_hidden_state without the class and register
# tokens, and stage 3 of benchmarks/peers.py's ResNet, each in PyTorch with the published weights.
KNOWN = json.loads((Path(__file__).parent / "published_outputs.json").read_text())


def picture():
    y, x, c = np.indices((112, 168, 3))
    return (np.sin(0.05 * x * (c + 1) + 0.002 * y * y) + np.cos(0.11 * y - c))[None].astype("f4")


@pytest.mark.parametrize("name", [DINO_SMALL, "facebook/dinov2-small"])
def test_dinov2_gives_the_published_outputs(hub, name):
    shape, variables = published.load_dino(hub(name), 1.0)
    exact = jax.jit(DinoV2(shape, "float32").apply)(variables, picture())
    np.testing.assert_allclose(exact.ravel()[::997], KNOWN[name], atol=2e-3)
    rounded = jax.jit(DinoV2(shape).apply)(variables, picture())
    assert np.linalg.norm(rounded - exact) < 0.05 * np.linalg.norm(exact)


@pytest.mark.parametrize("accelerator", [False, True])
def test_resnet_gives_the_published_outputs(hub, accelerator, monkeypatch):
    if accelerator:
        monkeypatch.setattr(jax.lax, "platform_dependent", lambda *x, cpu, default: default(*x))
    tensors = read_tensors(published.fetch(hub(IMAGENET), "model.safetensors"))
    got = jax.jit(ResNet18(dtype="float32").apply)(published.resnet_variables(tensors), picture())
    np.testing.assert_allclose(got.ravel()[::997], KNOWN[IMAGENET], atol=2e-3)


def test_attention_is_the_same_on_an_accelerator(tiny_dino, monkeypatch):
    shape, variables = published.load_dino(tiny_dino, 1.0)
    usual = jax.jit(DinoV2(shape, "float32").apply)(variables, picture())
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *x, cpu, default: default(*x))
    other = jax.jit(lambda *x: DinoV2(shape, "float32").apply(*x))(variables, picture())
    np.testing.assert_allclose(other, usual, atol=1e-2)


def test_attention_asks_a_gpu_for_no_particular_algorithm(tiny_dino):
    shape, variables = published.load_dino(tiny_dino, 1.0)
    traced = jax.jit(DinoV2(shape, "bfloat16").apply).trace(variables, picture())
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert "xbf16>" in text and "algorithm" not in text


def test_the_default_model_is_fetched_at_its_pinned_revision(monkeypatch, tmp_path):
    model = tmp_path / f"models--{DINO_SMALL.replace('/', '--')}"
    for name in ("refs/main", "snapshots/new/f", f"snapshots/{published.REVISIONS[DINO_SMALL]}/f"):
        (model / name).parent.mkdir(parents=True)
        (model / name).write_text("new")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert published.fetch(DINO_SMALL, "f").parent.name == published.REVISIONS[DINO_SMALL]


def test_a_folder_that_is_not_dinov2_is_named(tmp_path):
    with pytest.raises(InputError, match="cannot read"):
        published.load_dino(str(tmp_path), 1.0)
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(InputError, match="its type is bert"):
        published.load_dino(str(tmp_path), 1.0)
