"""CIE Lab colour, the paper's self-supervised label and the guide for edge-aware upsampling."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Num

from dmp_jax.common.numerics import product

# Linear sRGB to XYZ, each row divided by the D65 white point.
_XYZ = ((0.433953, 0.376219, 0.189828), (0.212671, 0.715160, 0.072169),
        (0.017758, 0.109477, 0.872765))  # fmt: skip
_LAB = ((0, 116, 0), (500, -500, 0), (0, 200, -200))


def to_lab(rgb: Num[Array, "... 3"]) -> Float[Array, "... 3"]:
    """Converts sRGB to Lab, as (L - 50, a, b) / 50: about [-1, 1], with distances kept in ratio."""
    x = rgb.astype(jnp.float32) / 255
    # exp and log vectorise on CPU; pow and cbrt do not.
    linear = jnp.where(x > 0.04045, jnp.exp(2.4 * jnp.log((x + 0.055) / 1.055)), x / 12.92)
    xyz = product("...i,oi->...o", linear, jnp.array(_XYZ), jnp.float32)
    f = jnp.where(xyz > 0.008856, jnp.exp(jnp.log(xyz + 1e-9) / 3), 7.787 * xyz + 16 / 116)
    return (product("...i,oi->...o", f, jnp.array(_LAB), jnp.float32) - jnp.array([66, 0, 0])) / 50


def brighten(rgb: Float[Array, "H W 3"]) -> Float[Array, "H W 3"]:
    """Lifts a dark picture by up to four times, so that it looks the same when the lights dim."""
    highlights = jnp.mean((rgb.max(-1) / 255) ** 8) ** (1 / 8)
    return jnp.minimum(rgb * jnp.clip(0.55 / (highlights + 1e-3), 1, 4), 255)
