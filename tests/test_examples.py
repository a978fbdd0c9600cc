"""The worked examples run on their simulated data, and make the pictures that their pages show."""

import re
import runpy
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("brief_chains")
pytest.importorskip("matplotlib")
ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("vote", "None of these"),
        ("kruschke", "2 or 3 or 4"),
        ("survey_design", "40 degrees of freedom"),
        ("group_effects", "sd(state)"),
        ("dont_know", "Try each(age)"),
    ],
)
@pytest.mark.usefixtures("rough_pictures")
def test_example(name, phrase, tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setattr(sys, "argv", [name, "--output", str(tmp_path)])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "simulated data" in printed and phrase in printed
    check_pictures(name, tmp_path)


@pytest.mark.parametrize(
    ("name", "phrase", "files"),
    [
        ("article", "Graduate - High school", {"table1.docx", "table2.docx", "article_gaps.png"}),
        ("mrp", "p_ahead", {"states.csv", "mrp_lead.png"}),
    ],
)
def test_short_example(name, phrase, files, tmp_path, monkeypatch, capsys):
    script, output = ROOT / "examples" / f"{name}.py", tmp_path / "output" / name
    source = script.read_text("utf-8")
    assert len(source.splitlines()) < 30 and "draws(" not in source
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    assert phrase in capsys.readouterr().out
    assert {path.name for path in output.iterdir() if path.stat().st_size} == files
    check_pictures(name, output)


def check_pictures(name, folder):
    page = (ROOT / "docs" / "examples" / f"{name}.md").read_text("utf-8")
    shown = set(re.findall(r"\.\./images/(\w+\.png)", page))
    assert shown and shown <= {path.name for path in folder.iterdir()}
    assert shown <= {path.name for path in (ROOT / "docs" / "images").iterdir()}
