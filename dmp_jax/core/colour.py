"""CIE Lab colour, the paper's self-supervised label and the guide for edge-aware upsampling."""

import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8

# Linear sRGB to XYZ, each row divided by the D65 white point.
_XYZ = ((0.433953, 0.376219, 0.189828), (0.212671, 0.715160, 0.072169),
        (0.017758, 0.109477, 0.872765))  # fmt: skip


def to_lab(rgb: UInt8[Array, "... 3"]) -> Float[Array, "... 3"]:
    """Converts sRGB to Lab, as (L - 50, a, b) / 50: about [-1, 1], with distances kept in ratio."""
    x = rgb.astype(jnp.float32) / 255
    # exp and log vectorise on CPU; pow and cbrt do not.
    linear = jnp.where(x > 0.04045, jnp.exp(2.4 * jnp.log((x + 0.055) / 1.055)), x / 12.92)
    xyz = [sum(k * linear[..., i] for i, k in enumerate(row)) for row in _XYZ]
    fx, fy, fz = (
        jnp.where(t > 0.008856, jnp.exp(jnp.log(t + 1e-9) / 3), 7.787 * t + 16 / 116) for t in xyz
    )
    return jnp.stack([116 * fy - 66, 500 * (fx - fy), 200 * (fy - fz)], axis=-1) / 50
