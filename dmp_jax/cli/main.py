"""The entry point of `dmp`."""

import sys
from collections.abc import Sequence

from dmp_jax import __version__
from dmp_jax.cli import ablate, batch, build, demo, evaluate, export, studio, track, train
from dmp_jax.common.commands.dispatch import dispatch

COMMANDS = {
    "demo": demo.COMMAND,
    "studio": studio.COMMAND,
    "track": track.COMMAND,
    "batch": batch.COMMAND,
    "export": export.COMMAND,
    "evaluate": evaluate.COMMAND,
    "ablate": ablate.COMMAND,
    "train": train.COMMAND,
    "build": build.COMMAND,
}


def main(words: Sequence[str] | None = None) -> int:
    """Runs a command, by default the process's own, and returns its exit status."""
    about = f"dmp-jax {__version__}: label-free video tracking with Dynamic Memory Prediction."
    return dispatch("dmp", about, COMMANDS, sys.argv[1:] if words is None else words)
