"""The errors that users see as a message, never as a traceback."""


class InputError(ValueError):
    """A mistake that the user can fix. The message names the file, the cause and the fix."""


class SetupError(RuntimeError):
    """The machine, not the input, is at fault: a full disk, a failed download. Trying again may work."""
