"""Built by `tfds build datasets/davis --manual_dir DIR`."""

from dmp_jax.data import builders


class Builder(builders.Davis):  # noqa: D101
    __doc__ = builders.Davis.__doc__
