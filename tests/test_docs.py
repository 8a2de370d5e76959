import re
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]


def test_the_python_examples_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("demo", "--frames", 4)[0] == 0
    examples = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs/api.md").read_text(), re.DOTALL)
    assert len(examples) == 3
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
