"""Built by `tfds build datasets/jhmdb --manual_dir DIR`."""

from dmp_jax.data import builders


class Builder(builders.Jhmdb):  # noqa: D101
    __doc__ = builders.Jhmdb.__doc__
