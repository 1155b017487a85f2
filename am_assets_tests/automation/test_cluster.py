import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from am_assets.lake.files import locked
from am_assets.lake.paths import Lake
from am_assets_tests.automation.conftest import VIDEO_ASSETS, VIDEO_SELECTION, fill
from am_assets_tests.support import AM, contents, free_port, missing, running, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def services(tmp_path):
    """Redis and PostgreSQL on loopback; gives the lines of lake.toml that name them."""
    programs = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    if not programs or not shutil.which("redis-server"):
        missing("Debian's postgresql and redis-server are not installed")
    redis, postgres = free_port(), free_port()
    as_owner = {"user": "postgres", "cwd": "/"} if os.geteuid() == 0 else {}  # PostgreSQL refuses root
    with tempfile.TemporaryDirectory() as data, ExitStack() as stack:
        if as_owner:
            shutil.chown(data, "postgres")
        subprocess.run(
            [programs[-1] / "initdb", data, "-U", "am", "-A", "trust", "-N"], check=True, **as_owner
        )
        server = (programs[-1] / "postgres", "-D", data, "-h", "127.0.0.1", "-p", postgres, "-k", data, "-F")
        stack.enter_context(running(*server, log=tmp_path / "postgres.log", **as_owner))
        stack.callback(
            subprocess.run, [programs[-1] / "pg_ctl", "stop", "-D", data, "-m", "immediate"], **as_owner
        )
        broker = ("redis-server", "--bind", "127.0.0.1", "--port", redis, "--save", "")
        stack.enter_context(running(*broker, log=tmp_path / "redis.log"))
        for name in ("am_dagster", "am_mlflow"):
            create = [programs[-1] / "createdb", "-h", "127.0.0.1", "-p", str(postgres), "-U", "am", name]
            wait_for(lambda create=create: subprocess.run(create).returncode == 0, "PostgreSQL", 30)
        yield f'[cluster]\nhost = "127.0.0.1"\nredis_port = {redis}\npostgres_port = {postgres}\n'


def test_two_workers_give_the_local_tables_even_if_one_is_killed(
    services, undisturbed, tutorial_files, tmp_path
):
    lake = Lake(fill(tmp_path / "lake", tutorial_files))
    lake.settings_file.write_text(f"format_version = 1\n{services}lost_after_s = 10")
    logs = [tmp_path / f"worker{number}.log" for number in (1, 2)]
    with ExitStack() as stack:
        workers = [stack.enter_context(running(AM, "worker", "--lake", lake.root, log=log)) for log in logs]
        # Holding the first steps' locks keeps both workers inside a step until the kill.
        with locked(lake.lock("raw_frames.007")), locked(lake.lock("raw_frames.b")):
            command = (AM, "run", "--select", VIDEO_SELECTION, "--lake", lake.root)
            run = stack.enter_context(running(*command, log=tmp_path / "run.log"))
            wait_for(lambda: run.poll() or all("received" in log.read_text() for log in logs), "the steps")
            os.killpg(workers[0].pid, signal.SIGKILL)
        assert run.wait(600) == 0, (tmp_path / "run.log").read_text()
    assert contents(lake.root, VIDEO_ASSETS) == undisturbed
    assert not (lake.mlflow / "mlflow.db").exists()
