"""What a page is made of. All text is plain text: the page escapes it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

Verdict = Literal["bad", "unknown", "good"]
WORST_FIRST: tuple[Verdict, ...] = ("bad", "unknown", "good")


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Picture:
    """A matplotlib figure, or the bytes of a PNG, GIF, JPEG or WebP image."""

    image: "Figure | bytes"
    caption: str


@dataclass(frozen=True)
class Interactive:
    """A plotly figure. The first on a page adds 5 MB, so keep it for what must be turned."""

    figure: Any
    caption: str


@dataclass(frozen=True)
class Rows:
    """A table: its first rows are shown, and all are offered as `<name>.csv`."""

    name: str
    frame: "pd.DataFrame"
    caption: str
    shown: int = 20
    links: Sequence[str] = ()  # a relative address for the first cell of each row


Block = Heading | Text | Picture | Interactive | Rows


@dataclass(frozen=True)
class Section:
    """One subject. Its finding, a sentence or two in plain words, opens the page."""

    title: str
    finding: str
    verdict: Verdict
    blocks: Sequence[Block] = ()
    link: str = ""  # another page that says more, in place of blocks


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
