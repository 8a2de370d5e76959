"""Videos as pure, jitted functions of a seed. Positions are (x, y) pixels."""

from pathtracker_jax.stimuli.generator import Videos, generate, stream

__all__ = ["Videos", "generate", "stream"]
