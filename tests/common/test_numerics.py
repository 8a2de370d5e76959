from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dmp_jax.common.numerics import product


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 0.1)])
@pytest.mark.parametrize(
    ("spec", "shapes"),
    [
        ("kv,kq->vq", [(5, 3), (5, 4)]),
        ("...i,oi->...o", [(2, 3, 4), (5, 4)]),
        ("bqhd,bkhd->bhqk", [(2, 3, 4, 5), (2, 6, 4, 5)]),
        ("qk,k->q", [(3, 4), (4,)]),
    ],
)
def test_a_product_has_the_gradients_of_an_einsum(spec, shapes, dtype, tolerance):
    rng = np.random.default_rng(0)
    a, b = (rng.uniform(-1, 1, shape).astype(np.float32) for shape in shapes)
    got, expected = (
        jax.jit(jax.grad(lambda a, b, f=f: jnp.sin(f(spec, a, b)).sum(), (0, 1)))(a, b)
        for f in (partial(product, dtype=dtype), jnp.einsum)
    )
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=tolerance)
