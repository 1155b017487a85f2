"""Helpers shared by the tests."""

import logging
import socket
import subprocess
import sys
import time
from pathlib import Path

from am_assets.lake import catalog
from am_assets.lake.build import staging
from am_assets.lake.digests import sha256
from am_assets.lake.job import log
from am_assets.project import Project

AM = str(Path(sys.executable).with_name("am"))


def build(lake, select=None, graph=None):
    """Bring assets up to date in this process, without Dagster. An unforeseen error fails the test."""
    project = Project(lake.create(), graph) if graph else Project.open(lake.root)
    log.setLevel(logging.DEBUG)  # pytest then shows the traceback
    for step in project.graph.select(select):
        for folder in sorted(project.plan().outdated(step))[: None if step.is_per_print else 1]:
            with staging(lake, project.graph, step, folder if step.is_per_print else None, "test") as shares:
                for share in shares:
                    share.commit()
            faults = [record.error for record in shares[0].records if record.is_retryable]
            assert not faults, faults
    return project


def rows(project, query):
    catalog.refresh(project.lake, project.graph)
    with catalog.connect(project.lake, project.graph, query) as connection:
        return connection.execute(query).fetchall()


def snapshot(folder):
    """Every file's content, but for locks and caches."""
    files = (path for path in folder.rglob("*") if path.is_file() and ".work" not in path.parts)
    return {str(path.relative_to(folder)): sha256(path) for path in files}


def am(*arguments, lake=None, status=0, **options):
    """Run the command as a user does."""
    command = [AM, *map(str, arguments), *(["--lake", str(lake)] if lake else [])]
    result = subprocess.run(command, capture_output=True, text=True, timeout=1500, **options)
    assert result.returncode == status, result.stdout + result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, what, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting for {what}"
        time.sleep(0.3)
    return result
