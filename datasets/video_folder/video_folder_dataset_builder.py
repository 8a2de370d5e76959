"""Built by `tfds build datasets/video_folder --manual_dir DIR`."""

from dmp_jax.data import builders


class Builder(builders.VideoFolder):  # noqa: D101
    __doc__ = builders.VideoFolder.__doc__
