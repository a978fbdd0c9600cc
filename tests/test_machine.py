"""A full disk, a read-only folder, a failing output and Ctrl-C."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from helpers import slow, survey_frame

import polytomy
from polytomy import PolytomyError
from polytomy.cli import main
from polytomy.storage import cache

resource = pytest.importorskip("resource", reason="these use POSIX limits and shells")

DATA = survey_frame(200)
FIT = ["fit", "data.csv", "y ~ x"]
SAVE_AND_REPORT = ["fit", "data.csv", "y ~ 1", "--draws", "1000", "--save", "fit.nc", "--report", "fit.html"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("data.csv", index=False)


def shell(words, before="", after="", **streams):
    command = ["sh", "-c", f'{before} exec "$@" {after}', "sh", sys.executable, "-m", "polytomy", *words]
    return subprocess.run(command, text=True, **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams)


def python(code):
    return subprocess.run([sys.executable, "-c", code], text=True, capture_output=True)


@contextmanager
def full_disk():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture
def make_read_only(monkeypatch):
    """Root may write anywhere, so the system's answer is changed instead of the folder's mode."""
    access = os.access
    return lambda: monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK and access(path, mode))


def test_a_save_on_a_full_disk_keeps_the_old_files_and_the_table(tmp_path):
    for name in ("fit.nc", "fit.html"):
        (tmp_path / name).write_text("old")
    done = shell(SAVE_AND_REPORT, before="ulimit -f 8;")
    assert done.returncode == 2
    assert "Converged" in done.stdout
    assert [line.partition("Cannot write ")[2][:6] for line in done.stderr.splitlines()[-2:]] == ["fit.nc", "fit.ht"]
    assert sorted(os.listdir()) == ["data.csv", "fit.html", "fit.nc"]
    assert (tmp_path / "fit.nc").read_text() == (tmp_path / "fit.html").read_text() == "old"


def test_a_fit_outlives_a_cache_on_a_full_disk():
    done = shell([*FIT, "--cache", "fit.nc"], before="ulimit -f 8;")
    assert done.returncode == 0
    assert "Converged" in done.stdout
    assert done.stderr.startswith("Note: The fit is complete, but was not cached.")
    assert os.listdir() == ["data.csv"]


@pytest.mark.parametrize("name", ["a.png", "a.pdf", "a.svg"])
def test_a_picture_on_a_full_disk(name, capsys):
    polytomy.fit("y ~ x", DATA, draws=1000).save("fit.nc")
    with full_disk():
        status = main(["effects", "fit.nc", "--plot", name])
    assert status == 2
    assert f"Cannot write {name}" in capsys.readouterr().err
    assert sorted(os.listdir()) == ["data.csv", "fit.nc"]


def test_a_cache_in_a_read_only_folder_is_loaded(make_read_only, monkeypatch, capsys):
    first = polytomy.fit("y ~ x", "data.csv", cache="fit.nc")
    make_read_only()
    monkeypatch.setattr(cache, "infer", None)
    assert str(polytomy.fit("y ~ x", "data.csv", cache="fit.nc")) == str(first)
    assert main([*FIT, "--cache", "fit.nc"]) == 0


def test_a_fit_outlives_a_cache_in_a_read_only_folder(make_read_only):
    polytomy.fit("y ~ 1", DATA, cache="stale.nc")
    make_read_only()
    for name in ("stale.nc", "absent.nc"):
        with pytest.warns(UserWarning, match="not cached.*read-only"):
            assert polytomy.fit("y ~ x", DATA, cache=name).formula == "y ~ x"
    with pytest.raises(PolytomyError, match="does not exist"):
        polytomy.fit("y ~ x", DATA, cache="mistyped/fit.nc")


def test_files_are_written_after_the_reader_has_left():
    reading, writing = os.pipe()
    os.close(reading)
    done = shell(SAVE_AND_REPORT, before="export PYTHONUNBUFFERED=1;", stdout=writing)
    assert (done.returncode, done.stderr) == (141, "Wrote fit.html\n")
    done = shell(["predict", "fit.nc", "--plot", "fit.png"], stdout=writing, stderr=writing)
    os.close(writing)
    assert done.returncode == 141
    assert sorted(os.listdir()) == ["data.csv", "fit.html", "fit.nc", "fit.png"]


FULL = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")


@pytest.mark.parametrize(
    ("words", "redirection"),
    [
        slow(FIT, ">&-"),
        pytest.param(FIT, ">/dev/full", marks=FULL),
        (["--help"], ">&-"),
        pytest.param(["--help"], ">/dev/full", marks=[FULL, pytest.mark.slow]),
    ],
)
def test_a_failing_standard_output_is_one_line(words, redirection):
    done = shell(words, after=redirection)
    assert done.returncode == 2
    assert done.stderr.startswith("polytomy: Cannot write to standard output")
    assert done.stderr.count("\n") == 1


@pytest.mark.parametrize("redirection", ["2>&-", pytest.param("2>/dev/full", marks=FULL)])
def test_a_failing_standard_error_leaves_the_results_alone(redirection, capsys):
    words = ["fit", "data.csv", "y ~ age", "--missing", "age=30,31,32", "--format", "csv"]
    main(words)
    expected = capsys.readouterr()
    assert "Note:" in expected.err
    done = shell(words, after=redirection)
    assert (done.returncode, done.stdout) == (0, expected.out)


@pytest.mark.parametrize("outcome", ["raise", "raise ImportError from None"])
def test_ctrl_c_during_the_imports(outcome):
    done = python(f"""
import runpy, signal, sys

class Finder:
    def find_spec(self, name, *rest):
        if name in ("numpy", "pandas"):
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                {outcome}

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Finder())
sys.argv = ["polytomy", "demo"]
runpy.run_module("polytomy", run_name="__main__")
""")
    assert (done.returncode, done.stderr) == (128 + signal.SIGINT, "polytomy: Interrupted.\n")


@pytest.mark.parametrize(
    "first", ["import polytomy.fit", slow("from polytomy import compare"), slow("from polytomy import *")]
)
def test_fit_is_the_function_whatever_is_imported_first(first):
    done = python(f"""
import sys, polytomy
assert "numpy" not in sys.modules
assert set(polytomy.__all__) <= set(dir(polytomy))
{first}
assert polytomy.fit is sys.modules["polytomy.fit"].fit
assert all(hasattr(polytomy, name) for name in polytomy.__all__)
""")
    assert done.stderr == ""
