"""The package works outside the checkout. Its dependencies are borrowed from this environment."""

import shutil
import subprocess
import sys
import sysconfig
import urllib.request
from pathlib import Path

import pytest

from am_assets_tests.support import serving

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.slow


def output(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


def committed(repository):
    """The tree as it stands, in a repository of its own."""
    git = ["git", "--git-dir", repository, "--work-tree", ROOT, "-c", "user.name=test", "-c", "user.email="]
    output("git", "init", "--bare", "--quiet", repository)
    output(*git, "add", "--all", cwd=ROOT)
    output(*git, "commit", "--quiet", "--message", "Test")
    return repository


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_demo_and_ui_work_once_installed(route, demo_copy, tmp_path):
    pip, python = [sys.executable, "-m", "pip", "--quiet"], tmp_path / "venv/bin/python"
    output(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    if route == "wheel":
        output(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        [source] = tmp_path.glob("*.whl")
    else:
        source = f"git+{committed(tmp_path / 'origin.git').as_uri()}"
    output(*pip, "--python", python, "install", "--no-deps", source)
    [site] = (tmp_path / "venv/lib").glob("python*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert str(site) in output(python, "-c", "import am_assets; print(am_assets.__file__)", cwd=tmp_path)

    # What needs the package's data is made again: a Stan model, the SQL models and a page.
    for asset in ("model1_posterior", "print_quality", "overview_report"):
        shutil.rmtree(demo_copy / "assets" / asset)
    assert "Try next" in output(python.with_name("am"), "demo", "--lake", demo_copy, cwd=tmp_path)
    assert list((demo_copy / "assets/model1_posterior").glob("sim*/*.parquet"))
    with serving(demo_copy, tmp_path / "ui.log", python.with_name("am")) as addresses:
        for address in addresses:
            assert urllib.request.urlopen(address).status == 200
