"""Times a command together with every process that it starts."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

AM = str(Path(sys.executable).with_name("am"))


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float  # of the largest single process
    output: str


def measure(*command: Any, **options: Any) -> Usage:
    start = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed:\n{output}")
    return Usage(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output)
