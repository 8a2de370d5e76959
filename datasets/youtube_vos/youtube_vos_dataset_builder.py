"""Built by `tfds build datasets/youtube_vos --manual_dir DIR`."""

from dmp_jax.data import builders


class Builder(builders.YoutubeVos):  # noqa: D101
    __doc__ = builders.YoutubeVos.__doc__
