"""CIE Lab colour, the paper's self-supervised label and the guide for edge-aware upsampling."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Num

from dmp_jax.common.numerics import product, quick_log

# Linear sRGB to XYZ, each row divided by the D65 white point.
_XYZ = ((0.433953, 0.376219, 0.189828), (0.212671, 0.715160, 0.072169),
        (0.017758, 0.109477, 0.872765))  # fmt: skip
_LAB = ((0, 116, 0), (500, -500, 0), (0, 200, -200))


def _mix(matrix: tuple, x: Float[Array, "... 3"]) -> Float[Array, "... 3"]:
    """Multiplies each pixel by `matrix`. A CPU is far quicker at rows of several pixels."""
    blocks = np.kron(np.eye(math.gcd(x.size // 3, 16)), matrix)
    rows = x.reshape(-1, len(blocks))
    return product("ni,oi->no", rows, jnp.asarray(blocks), jnp.float32).reshape(x.shape)


def to_lab(rgb: Num[Array, "... 3"]) -> Float[Array, "... 3"]:
    """Converts sRGB to Lab, as (L - 50, a, b) / 50: about [-1, 1], with distances kept in ratio."""
    x = rgb.astype(jnp.float32) / 255
    # A CPU does not vectorise pow and cbrt.
    linear = jnp.where(x > 0.04045, jnp.exp(2.4 * quick_log((x + 0.055) / 1.055)), x / 12.92)
    xyz = _mix(_XYZ, linear)
    f = jnp.where(xyz > 0.008856, jnp.exp(quick_log(xyz + 1e-7) / 3), 7.787 * xyz + 16 / 116)
    return (_mix(_LAB, f) - jnp.array([66, 0, 0])) / 50


def brighten(rgb: Float[Array, "H W 3"]) -> Float[Array, "H W 3"]:
    """Lifts a dark picture by up to four times, so that it looks the same when the lights dim."""
    highlights = jnp.mean((rgb.max(-1) / 255) ** 8) ** (1 / 8)
    return jnp.minimum(rgb * jnp.clip(0.55 / (highlights + 1e-3), 1, 4), 255)
