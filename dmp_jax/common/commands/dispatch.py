"""Runs one of a program's commands, and turns whatever the user can fix into one line."""

import contextlib
import ctypes
import dataclasses
import platform
import re
import shutil
import sys
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from absl import flags

from dmp_jax.common import signals
from dmp_jax.common.errors import InputError, InputWarning, first_line

_KINDS = {"int": "N", "float": "NUMBER", "comma separated list of strings": "A,B,..."}


@dataclasses.dataclass(frozen=True)
class Command:
    """`define` declares the flags; `run` takes their values and then `arguments`, in order.

    The `optional` ones follow, if they are given.
    With `forwards`, it also takes the list of words after `--`, untouched.
    """

    summary: str
    usage: str
    define: Callable[[flags.FlagValues], None]
    run: Callable[..., int | None]
    arguments: tuple[str, ...] = ()
    forwards: bool = False
    optional: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()


def reuse_freed_memory() -> None:
    """Stops glibc from handing large blocks back to the kernel after every step.

    XLA frees its scratch space after each call, and faulting it in again is slow.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        for option, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)


def _help(program: str, command: Command, values: flags.FlagValues) -> str:
    """Flags come in the order of their definition, under a heading if their module name is one."""
    width = min(shutil.get_terminal_size().columns, 100)
    lines = [f"usage: {program} {command.usage}", "", textwrap.fill(command.summary, width)]
    if command.examples:
        lines += ["", "Examples:", *(f"  {program} {example}" for example in command.examples)]
    heading = ""
    for name in values:
        flag, module = values[name], values.find_module_defining_flag(name) or ""
        if heading != (heading := module if module.endswith(":") else "Flags:"):
            lines += ["", textwrap.fill(heading, width)]
        choices = re.match(r"<(.*?)>: ", meaning := flag.help or "")
        kind = choices[1] if choices else _KINDS.get(flag.flag_type(), "TEXT")
        meaning = meaning[choices.end() if choices else 0 :].partition(";\n    repeat")[0]
        default = (
            "" if flag.default in (None, False, "", []) else f" Default: {flag.default_unparsed}."
        )
        lines.append(f"  --{name}, --no{name}" if flag.boolean else f"  --{name} {kind}")
        lines.append(textwrap.indent(textwrap.fill(meaning + default, width - 6), " " * 6))
    return "\n".join([*lines, "", "--flagfile FILE reads more flags from a file, one to a line."])


def _run(program: str, command: Command, words: Sequence[str]) -> int:
    values = flags.FlagValues()
    command.define(values)
    cut = words.index("--") if "--" in words else len(words)
    words, rest = words[:cut], list(words[cut + 1 :])
    if {"-h", "--help"} & set(words):
        print(_help(program, command, values))
        return 0
    words = [re.sub(r"(?<=^--)[\w-]+", lambda m: m[0].replace("-", "_"), word) for word in words]
    arguments = values([program, *words])[1:] + ([] if command.forwards else rest)
    extra = arguments[len(command.arguments + command.optional) :]
    if extra or len(arguments) < len(command.arguments):
        problem = (
            f"unexpected {extra[0]!r}"
            if extra
            else f"{command.arguments[len(arguments)]} is missing"
        )
        raise InputError(f"{problem}; usage: {program} {command.usage}")
    reuse_freed_memory()
    return command.run(values, *arguments, *[rest] * command.forwards) or 0


@contextlib.contextmanager
def _collected_warnings() -> Iterator[dict[str, None]]:
    """Gathers each `InputWarning` once, to be shown where no progress bar buries it."""
    notes: dict[str, None] = {}
    usual = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if category is InputWarning:
            notes[str(message)] = None
        else:
            usual(message, category, *place, **more)

    with warnings.catch_warnings(action="always", category=InputWarning):
        warnings.showwarning = show
        yield notes


def dispatch(program: str, about: str, commands: dict[str, Command], words: Sequence[str]) -> int:
    """Runs the command that `words` name, and returns the exit status."""
    if not words or words[0] in ("-h", "--help", "help"):
        listing = [f"  {name:<10}{command.summary}" for name, command in commands.items()]
        footer = f"`{program} COMMAND --help` lists a command's flags."
        print(f"usage: {program} COMMAND ...", "", about, "", *listing, "", footer, sep="\n")
        return 0 if words else 2
    try:
        if words[0] not in commands:
            raise InputError(f"unknown command {words[0]!r}: choose from {', '.join(commands)}")
        with signals.raising(), _collected_warnings() as notes:
            status = _run(program, commands[words[0]], words[1:])
        for note in notes:
            print(f"{program}: warning: {note}", file=sys.stderr)
        return status
    except (InputError, flags.Error, OSError, KeyboardInterrupt) as error:
        stopped = isinstance(error, KeyboardInterrupt)
        parts = ["interrupted" if stopped else first_line(error), *getattr(error, "__notes__", ())]
        print(f"{program}: {'; '.join(parts)}", file=sys.stderr)
        return 128 + getattr(error, "number", 2) if stopped else 1


def require(values: flags.FlagValues, *names: str) -> None:
    """Refuses to go on without these flags."""
    for name in names:
        if values[name].value in (None, ""):
            raise InputError(f"--{name} is required")
