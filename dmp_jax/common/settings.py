"""Declares the fields of a configuration: default, meaning and valid range, each written once.

The command line makes its flags from these declarations, and `check` enforces them.
"""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from dmp_jax.common.errors import InputError

T = TypeVar("T")


def setting(
    default: T, meaning: str, low: float = -math.inf, high: float = math.inf, of: Sequence = ()
) -> T:
    """A dataclass field whose value lies in [`low`, `high`], or is one `of` a few choices."""
    metadata = {"help": meaning, "low": low, "high": high, "choices": tuple(of)}
    return dataclasses.field(default=default, metadata=metadata)


def check(config: Any) -> None:
    """Raises `InputError` for the first field that is out of range."""
    for field in dataclasses.fields(config):
        value, limits = getattr(config, field.name), field.metadata
        low, high, choices = limits["low"], limits["high"], limits["choices"]
        if choices and value not in choices:
            listed = ", ".join(map(str, choices))
            raise InputError(f"{field.name} must be one of {listed}, not {value!r}")
        if isinstance(value, int | float) and not low <= value <= high:
            span = f"at least {low}" if high == math.inf else f"between {low} and {high}"
            raise InputError(f"{field.name} must be {span}, not {value}")


def differences(stored: dict[str, Any], current: dict[str, Any]) -> str:
    """Names each stored setting that has changed. One that was not stored is newer, and passes."""

    def compare(stored: dict[str, Any], current: dict[str, Any]) -> Iterator[str]:
        for name, value in stored.items():
            if isinstance(value, dict):
                yield from compare(value, current.get(name, {}))
            elif current.get(name) != value:
                yield f"{name} was {value}, now {current.get(name)}"

    return "; ".join(compare(stored, current))


def check_same(stored: dict[str, Any], current: dict[str, Any], place: object) -> None:
    """Refuses to go on in `place` under other settings than those that it was begun with."""
    if changed := differences(stored, current):
        raise InputError(
            f"{place} holds another run ({changed}): restore those settings or choose a new folder"
        )
