"""The objects on a transparent background, with straight alpha."""

from pathlib import Path

from dmp_jax.export.formats import Options
from dmp_jax.export.matte import mattes
from dmp_jax.export.pictures import write_pictures
from dmp_jax.export.tracks import Tracks
from dmp_jax.media.png import cut_out


def write(path: Path, tracks: Tracks, options: Options) -> None:
    """Writes RGBA pictures."""
    frames = (x._replace(rgb=cut_out(x.rgb, alpha)) for x, alpha in mattes(tracks, options))
    write_pictures(path, tracks.video, frames, options.sound)
