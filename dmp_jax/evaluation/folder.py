"""The folder of an evaluation or an ablation."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

CONFIG = "config.json"


def write_config(folder: Path, config: dict[str, Any]) -> None:
    """Stores all that lies behind the scores."""
    (folder / CONFIG).write_text(json.dumps(config, indent=2) + "\n")


def unlisted(patterns: Iterable[str], out: Path) -> list[Path]:
    """Our files in a folder without a manifest: those that match, if its `CONFIG` is ours."""
    try:
        ours = {"root", "split"} <= set(json.loads((out / CONFIG).read_bytes()))
    except (OSError, ValueError, TypeError):
        ours = False
    return [path for pattern in (CONFIG, *patterns) if ours for path in out.glob(pattern)]
