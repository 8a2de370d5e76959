"""Built by `tfds build datasets/pathtracker --config NAME`."""

from pathtracker_jax.data import builder


class Builder(builder.Pathtracker):  # noqa: D101
    __doc__ = builder.Pathtracker.__doc__
