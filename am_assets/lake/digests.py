"""Content hashes, remembered for as long as a file is untouched."""

import hashlib
import json
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any

from am_assets.lake.files import visible, write_text
from am_assets.lake.paths import Lake

_canonical = json.JSONEncoder(sort_keys=True, default=str).encode


def digest_of(value: Any) -> str:
    return hashlib.sha256(_canonical(value).encode()).hexdigest()[:20]


def sha256(path: Path) -> str:
    """A file's SHA-256; for a folder, that of its names and their hashes."""
    if path.is_dir():
        return hashlib.sha256(_canonical([(p.name, sha256(p)) for p in visible(path)]).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _stamp(path: Path) -> str:
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        return digest_of([(entry.name, _stamp(entry)) for entry in visible(path)])
    # A copy can keep the size and the modification time, but not the change time.
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"


class Digests:
    def __init__(self, lake: Lake) -> None:
        self._file = lake.work / "digests.json"
        self._root = f"{lake.root}/"
        self._known = self._load()
        self._new: dict[str, list[str]] = {}

    def of(self, path: Path) -> str:
        name, stamp = str(path).removeprefix(self._root), _stamp(path)
        if self._known.get(name, [None])[0] != stamp:
            self._known[name] = self._new[name] = [stamp, sha256(path)]
        return self._known[name][1]

    def save(self) -> None:
        if self._new:
            with suppress(OSError):  # only a cache: a full disk must not stop `am status`
                write_text(self._file, json.dumps(self._load() | self._new))

    def _load(self) -> dict[str, list[str]]:
        try:
            return json.loads(self._file.read_bytes())
        except (OSError, ValueError):
            return {}
