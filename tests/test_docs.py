"""The manual's code runs. A page's blocks run in order, in one namespace and in a folder with a copy of examples/.

The line <!-- not run --> just above a block skips it.
"""

import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest

from polytomy.cli import main

pytestmark = pytest.mark.usefixtures("brief_chains")
matplotlib = pytest.importorskip("matplotlib")
ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page: Path, language: str) -> Iterator[str]:
    """Each is padded with blank lines, so that a traceback gives the page's own line numbers."""
    text = page.read_text("utf-8")
    for found in re.finditer(rf"^(<!-- not run -->\n)?```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL):
        if not found[1]:
            yield "\n" * text.count("\n", 0, found.start(2)) + found[2]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if any(blocks(page, "python"))], ids=lambda page: page.name)
@pytest.mark.usefixtures("rough_pictures")
def test_python_blocks_run(page, folder):
    from matplotlib import pyplot

    matplotlib.use("Agg")
    namespace = {"__name__": "__main__"}
    try:
        for block in blocks(page, "python"):
            exec(compile(block, str(page), "exec"), namespace)
    finally:
        pyplot.close("all")


@pytest.mark.usefixtures("rough_pictures")
def test_shell_blocks_run(folder):
    lines = "".join(blocks(ROOT / "docs" / "command-line.md", "sh")).replace("\\\n", " ").splitlines()
    commands = [words for line in lines if (words := shlex.split(line, comments=True))]
    assert commands
    for program, *arguments in commands:
        assert program == "polytomy" and main(arguments) == 0, arguments


def test_links_lead_somewhere():
    for page in [*PAGES, ROOT / "CHANGELOG.md", *(ROOT / "docs" / "examples").glob("*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.+)", target.read_text("utf-8"), re.MULTILINE)
                known = {re.sub(r"[^\w -]", "", own).lower().replace(" ", "-") for own in headings}
                assert anchor in known, (page.name, path, anchor)
