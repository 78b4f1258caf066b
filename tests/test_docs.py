"""The manual's snippets run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import folq

ROOT = Path(__file__).parents[1]
PAGES = sorted(str(path.relative_to(ROOT)) for pattern in ("*.md", "docs/*.md") for path in ROOT.glob(pattern))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def shortened(code):
    """The same snippet, on a few steps of the embedded graph."""
    code = re.sub(r"(folq-train .*?)(?: --minutes [\d.]+| --steps \d+|$)", r"\1 --steps 2", code, flags=re.MULTILINE)
    for long, short in {
        r"minutes=[\d.]+": "steps=5",
        r"folq\.train\(kg\)": "folq.train(kg, steps=5)",
        r"--minutes [\d.]+|--steps \d+": "--steps 2",
        r"--seeds \d+": "--seeds 1",
        r"folq eval": "folq eval --per-shape 5",
        r"\b(DATA|NELL995)\b": "world",
    }.items():
        code = re.sub(long, short, code)
    return code


@pytest.mark.skipif(sys.platform == "win32", reason="needs bash")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "(?:python|sh)")])
def test_snippets_run(page, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    exec(shortened("\n".join(blocks(page, "python"))), {})
    for block in blocks(page, "sh"):
        if "bootstrap.py" not in block:  # That one is how these tests are run.
            subprocess.run(["bash", "-eo", "pipefail", "-c", shortened(block)], check=True)
    assert capfd.readouterr().out


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text(encoding="utf-8")):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_sparql_shown_is_the_sparql_written(capsys):
    exec(blocks("docs/language.md", "python")[-1], {})
    assert capsys.readouterr().out == blocks("docs/language.md", "sparql")[0]


def test_the_languages_examples_have_answers(world):
    assert all(
        folq.answer_all(blocks("docs/language.md", "text")[0].splitlines(), world, params={"language": "French"})
    )


def test_the_error_shown_is_the_error_raised(world, cyle):
    shown = blocks("docs/api.md", "text")[0]
    with pytest.raises(folq.FolqError) as caught:
        folq.query(shown.splitlines()[1].strip()).answer(world, cyle)
    assert f"{type(caught.value).__name__}: {caught.value}\n" == shown


def test_the_readme_shows_its_real_output(capsys):
    exec(blocks("README.md", "python")[0], {})
    assert capsys.readouterr().out == blocks("README.md", "text")[0]


def test_the_traced_query_prints_what_each_stage_shows(capsys):
    names = {}
    for code, shown in zip(
        blocks("docs/architecture.md", "python"), blocks("docs/architecture.md", "text"), strict=True
    ):
        exec(code, names)
        assert capsys.readouterr().out == shown
