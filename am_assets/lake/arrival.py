"""Which inputs are still being copied."""

import os
from pathlib import Path

from am_assets.lake.inbox import entries, settings_file
from am_assets.lake.paths import Lake


def arriving(lake: Lake, quiet_s: float) -> frozenset[Path]:
    """Print folders and weld tables in which something changed within the last `quiet_s` seconds."""
    clock = lake.work / "clock"  # a shared folder keeps its server's time, not this machine's
    clock.touch()
    since = clock.stat().st_ctime - quiet_s
    return frozenset(
        entry
        for source, entry in entries(lake)
        if _changed(str(entry), since)
        or (source == "welds" and _changed(str(settings_file(entry, source)), since))
    )


def _changed(path: str, since: float) -> bool:
    """By change time, which a copy cannot set back."""
    try:
        if os.stat(path).st_ctime > since:  # noqa: PTH116
            return True
        with os.scandir(path) as found:
            return any(_changed(e.path, since) if e.is_dir() else e.stat().st_ctime > since for e in found)
    except OSError:  # a file, or gone
        return False
