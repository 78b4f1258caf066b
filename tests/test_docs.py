"""The manual's Python and queries run."""

import re
from pathlib import Path

import pytest

import folq

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/api.md"])
def test_python_examples(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(re.sub(r"minutes=[\d.]+", "steps=5", "\n".join(blocks(page, "python"))), {})
    assert "stored" in capsys.readouterr().out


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
