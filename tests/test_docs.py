import re
from pathlib import Path

import pytest

from dmp_jax.cli import main as dmp
from dmp_jax.common.config import SAM_TINY
from pathtracker_jax.cli import main as pathtracker

CHECKOUT = Path(__file__).parents[1]


def test_the_python_examples_run(cli, hub, tmp_path, monkeypatch):
    hub(SAM_TINY)
    monkeypatch.chdir(tmp_path)
    assert cli("demo", "--frames", 4)[0] == 0
    examples = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs/api.md").read_text(), re.DOTALL)
    assert len(examples) == 5
    for example in examples:
        exec(example, {})


@pytest.mark.xdist_group("motion")
def test_the_pathtracker_example_runs():
    text = (CHECKOUT / "docs/pathtracker.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    (example,) = (x for x in examples if "import torch" not in x)  # PyTorch is no dependency.
    exec(example, {})


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "CHANGELOG.md",
        "dmp_jax/weights/README.md",
        "pathtracker_jax/weights/README.md",
        *sorted(f"docs/{p.name}" for p in CHECKOUT.glob("docs/*.md")),
    ],
)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https:)([^)#]+)", (CHECKOUT / page).read_text()):
        assert ((CHECKOUT / page).parent / target).exists(), target


@pytest.mark.parametrize("entry", [dmp, pathtracker])
def test_every_command_explains_its_flags(entry, capsys):
    for name in entry.COMMANDS:
        assert entry.main([name, "--help"]) == 0
        flags = capsys.readouterr().out.partition("Flags:")[2].split("\n  --")[1:]
        assert flags and all(len(flag.partition("\n")[2].split()) > 1 for flag in flags), name
