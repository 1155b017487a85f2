"""Runs what the manual says to type. Blocks marked `console` start servers or install things."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from am_assets import open_lake

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def is_runnable(page):
    return page.name != "extending.md" and any(
        language in ("sh", "sql", "python") for language, _ in blocks(page)
    )


def test_the_generated_pages_are_current():
    for name, write in runpy.run_path(str(ROOT / "docs/generate.py"))["PAGES"].items():
        assert (ROOT / "docs" / name).read_text() == write(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), flags=re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in headings]


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if is_runnable(page)], ids=lambda page: page.name)
def test_the_page_works_as_written(page, demo_copy, tutorial_files, tmp_path):
    folder = shutil.copytree(tutorial_files, tmp_path / "desk")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": folder, "env": os.environ | {"AM_LAKE": str(demo_copy), "PATH": path}, "text": True}

    def succeeds(*command):
        result = subprocess.run(command, capture_output=True, **options)
        assert result.returncode == 0, f"{command[-1]}\n{result.stdout}\n{result.stderr}"

    for language, text in blocks(page):
        if language == "toml" and (name := re.match(r"# (\S+\.toml)\n", text)):
            (folder / name[1]).write_text(text)
        elif language == "sh":
            succeeds("bash", "-eo", "pipefail", "-c", text)
        elif language == "sql":
            assert len(open_lake(demo_copy).sql(text).columns), text
    succeeds(sys.executable, "-c", "\n".join(text for language, text in blocks(page) if language == "python"))
