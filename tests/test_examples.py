"""The examples run from any folder, and leave nothing in it."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
PRINTS = {
    "first_steps": "weakest link: ",
    "own_csv": "predicted  speaks(Peru, Spanish)",
    "negation": "absent     speaks(Peru, Spanish)  (probability 0.",
    "drug_repurposing": 'predicted  treats("compound 0", "disease 0")',
    "compare_backends": "\ncyle ",
    "folq_affine": "predicted",
}
# Importing a module that is set to None fails.
WITHOUT_EXTRAS = """
import runpy, sys
sys.modules.update(dict.fromkeys(["matplotlib", "pygraphviz", "polars", "networkx"]))
runpy.run_path(sys.argv.pop(), run_name="__main__")
"""


@pytest.mark.parametrize("path", sorted(EXAMPLES.rglob("*.py")), ids=lambda path: path.stem)
def test_an_example(path, tmp_path):
    assert PRINTS[path.stem] in subprocess.check_output(
        [sys.executable, "-c", WITHOUT_EXTRAS, path], cwd=tmp_path, text=True
    )
    assert not list(tmp_path.iterdir())


def test_each_cell_of_the_notebook_ends_in_a_rich_view():
    names = {}
    for cell in json.loads((EXAMPLES / "tour.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"][:-1]), names)
            shown = eval(cell["source"][-1], names)
            assert "</" in (getattr(shown, "_repr_html_", None) or shown._repr_svg_)()


def test_the_plug_in_passes_the_corpus_through_its_entry_point(tmp_path):
    points = tomllib.loads((EXAMPLES / "plugin" / "pyproject.toml").read_text())["project"]["entry-points"]
    (installed := tmp_path / "folq_affine-1.0.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: folq-affine\nVersion: 1.0\n")
    sections = (f"[{group}]\n{name} = {target}\n" for group in points for name, target in points[group].items())
    (installed / "entry_points.txt").write_text("".join(sections))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(EXAMPLES / "plugin")])}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/test_corpus.py", "-k", "affine"]
    assert " passed" in subprocess.check_output(command, cwd=ROOT, env=environment, text=True)


def test_the_worked_example_shows_the_scripts_own_lines():
    script = (EXAMPLES / "drug_repurposing.py").read_text()
    blocks = re.findall(r"```py\n(.*?)```", (ROOT / "docs" / "drug-repurposing.md").read_text(), re.DOTALL)
    assert blocks
    assert not [line for block in blocks for line in block.splitlines() if line not in script]
