from functools import partial

import flax.linen as nn
import jax
import numpy as np
import pytest

from dmp_jax.common import convolution, winograd
from dmp_jax.encoders import resnet
from dmp_jax.encoders.embedder import Architecture, Embedder


def strided(x, kernel):
    return convolution.framewise(x[:, None], kernel, 2, ((1, 1), (1, 1)))[:, 0]


@pytest.mark.parametrize(
    ("fast", "stride", "noise"),
    [
        (partial(winograd.convolve, dtype="float32"), 1, 1e-5),
        (partial(winograd.convolve, dtype="bfloat16"), 1, 0.03),
        (strided, 2, 1e-5),
    ],
)
@pytest.mark.parametrize("size", [(4, 8), (5, 1), (7, 10)])
def test_the_cpu_s_forms_and_their_gradients_match_the_direct_form(fast, stride, noise, size):
    rng, output = np.random.default_rng(0), [-(-n // stride) for n in size]
    x, kernel, dy = (
        rng.normal(size=s).astype("f4") for s in ((2, *size, 5), (3, 3, 5, 4), (2, *output, 4))
    )

    def direct(x, kernel):
        layout = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(
            x, kernel, (stride, stride), ((1, 1), (1, 1)), None, None, layout, precision="highest"
        )

    def with_gradients(convolve):
        y, pull = jax.vjp(convolve, x, kernel)
        return y, *pull(dy)

    found = jax.jit(lambda: with_gradients(fast))()
    for got, right, most in zip(found, with_gradients(direct), (1e-5, noise, noise), strict=True):
        assert np.linalg.norm(got - right) < most * np.linalg.norm(right)
        if most == 1e-5:  # In float32, each element is right too.
            np.testing.assert_allclose(got, right, atol=2e-5 * abs(right).max())


@pytest.mark.parametrize("size", [(8, 6), (7, 9)])
def test_max_pool_and_its_gradient_match_flax(size):
    x = np.random.default_rng(0).random((2, *size, 3), np.float32)
    plain = partial(nn.max_pool, window_shape=(3, 3), strides=(2, 2), padding=((1, 1), (1, 1)))
    (ours, back), (theirs, their_back) = (jax.vjp(pool, x) for pool in (resnet._max_pool, plain))
    np.testing.assert_array_equal([ours, resnet._max_pool(x)], [theirs] * 2)
    np.testing.assert_allclose(back(ours), their_back(ours), rtol=1e-6)
    among_equals = jax.grad(lambda x: resnet._max_pool(x).sum())(np.ones_like(x))
    assert among_equals.sum() == ours.size


@pytest.mark.parametrize("stride", [4, 8])
def test_a_cell_is_centred_on_its_block(stride):
    """With symmetric, positive kernels, a bright block excites the cells around it evenly."""
    embedder = Embedder(Architecture("rgb", (4,)), stride, "float32")
    frame = np.zeros((1, 256, 256, 3), np.uint8)
    frame[0, 128 : 128 + stride, 128 : 128 + stride] = 255
    shapes = jax.eval_shape(embedder.init, jax.random.key(0), frame)

    def fill(path, x):
        value = {"kernel": 1 / np.prod(x.shape[:-1]), "scale": 1, "var": 1}.get(path[-1].key, 0)
        return np.full(x.shape, value, np.float32)

    variables = jax.tree.map_with_path(fill, shapes)
    variables["batch_stats"]["trunk"]["bn1"]["mean"] -= 1.9  # Black then sits just under the ReLU.
    apply = jax.jit(lambda v: embedder.apply(v, frame, capture_intermediates=True)[1])
    heat = np.asarray(
        apply(variables)["intermediates"]["trunk"]["__call__"][0][0, 128 // stride, :, 0]
    )
    cells = np.arange(128 // stride - 4, 128 // stride + 5)
    assert abs(np.average(cells, weights=heat[cells] - heat[cells].min()) - 128 // stride) < 0.2
