"""The errors that users see as a message, never as a traceback."""


class InputError(ValueError):
    """A mistake that the user can fix. The message names the file, the cause and the fix."""


class SetupError(RuntimeError):
    """The machine, not the input, is at fault: a full disk, a failed download. Trying again may work."""


def is_disk_full(error: BaseException) -> bool:
    """By its words, because Arrow, DuckDB, SQLite and Dagster each wrap it in a class of their own."""
    signs = ("No space left", "Disk quota exceeded", "File too large", "disk is full", "disk I/O error")
    return any(sign in str(error) for sign in signs)
