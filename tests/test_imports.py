"""Each folder of the package is a floor, and imports run downward only."""

import ast
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
FLOORS = [
    {"common"},
    {"media", "core"},
    {"prompts", "encoders"},
    {"tracking"},
    {"export", "data"},
    {"jobs"},
    {"evaluation", "training", "project"},
    {"studio"},
    {"cli"},
]


def imports(folder):
    """Each file with the dotted name of each thing that it imports, even inside a function."""
    paths = sorted((CHECKOUT / folder).rglob("*.py"))
    assert paths
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path.relative_to(CHECKOUT), f"{prefix}{x.name}.") for x in node.names)


def beyond(folder, allowed):
    """What `folder` imports of `dmp_jax` besides the `allowed` names."""
    prefixes = tuple(f"dmp_jax.{name}." for name in (*allowed, "__version__"))
    ours = (x for x in imports(folder) if x[1].startswith("dmp_jax."))
    return [x for x in ours if not x[1].startswith(prefixes)]


def test_every_module_is_on_a_floor():
    modules = {path.relative_to(CHECKOUT).parts[1] for path in CHECKOUT.glob("dmp_jax/**/*.py")}
    assert modules == {"__init__.py", "__main__.py"}.union(*FLOORS)


@pytest.mark.parametrize("floor", range(len(FLOORS)))
def test_a_folder_imports_only_from_below(floor):
    for name in FLOORS[floor]:
        assert not beyond(f"dmp_jax/{name}", {name}.union(*FLOORS[:floor]))


def test_pathtracker_needs_only_the_shared_parts_and_is_never_needed():
    assert not beyond("pathtracker_jax", ("common", "media", "training", "data", "Tracker"))
    assert not [x for x in imports("dmp_jax") if x[1].startswith("pathtracker_jax.")]


def test_only_command_lines_read_flags():
    for path, name in (*imports("dmp_jax"), *imports("pathtracker_jax")):
        if name.startswith(("absl.flags.", "dmp_jax.common.commands.")):
            assert {"cli", "commands"} & set(path.parts), path


def test_media_needs_no_jax():
    assert not [x for x in imports("dmp_jax/media") if x[1].startswith(("jax.", "flax."))]
