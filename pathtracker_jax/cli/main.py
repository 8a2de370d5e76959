"""The entry point of `pathtracker`."""

import sys
from collections.abc import Sequence

from dmp_jax.common.commands.dispatch import dispatch
from pathtracker_jax.cli import (
    build,
    evaluate,
    generate,
    predict,
    report,
    show,
    sweep,
    train,
    trials,
)

COMMANDS = {
    "generate": generate.COMMAND,
    "trials": trials.COMMAND,
    "show": show.COMMAND,
    "predict": predict.COMMAND,
    "build": build.COMMAND,
    "train": train.COMMAND,
    "evaluate": evaluate.COMMAND,
    "sweep": sweep.COMMAND,
    "report": report.COMMAND,
}


def main(words: Sequence[str] | None = None) -> int:
    """Runs a command, by default the process's own, and returns its exit status."""
    about = "The Pathtracker challenge: follow one of many identical dots."
    return dispatch("pathtracker", about, COMMANDS, sys.argv[1:] if words is None else words)
