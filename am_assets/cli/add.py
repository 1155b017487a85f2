"""am add video | part | welds"""

from pathlib import Path
from typing import Annotated

import typer

from am_assets.cli.options import LakeOption, PrintOption, opened

app = typer.Typer(
    help="Check an input and copy it to the inbox.", no_args_is_help=True, rich_markup_mode=None
)

SettingsOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A TOML file of settings for this input.")
]
ReplaceOption = Annotated[
    bool, typer.Option("--replace", help="Take the place of an earlier file, which moves to inbox/replaced/.")
]


@app.command()
def video(
    path: Annotated[Path, typer.Argument(help="A video file, or a folder of frames.")],
    print_id: PrintOption,
    layer: Annotated[
        int | None, typer.Option(metavar="N", help="Its layer; else the one after the last.")
    ] = None,
    settings: SettingsOption = None,
    replace: ReplaceOption = False,
    lake: LakeOption = None,
) -> None:
    """Add the video of one layer."""
    say_added(opened(lake).add_video(path, print_id, layer, settings, replace))


@app.command()
def part(
    print_id: PrintOption,
    design: Annotated[Path, typer.Option(metavar="MESH", help="The design: STL, 3MF, OBJ or PLY.")],
    printed: Annotated[
        Path | None, typer.Option(metavar="MESH", help="The compensated mesh, if that was printed.")
    ] = None,
    scan: Annotated[Path | None, typer.Option(metavar="CLOUD", help="A scan of the printed part.")] = None,
    deviations: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Deviations already measured.")
    ] = None,
    settings: SettingsOption = None,
    replace: ReplaceOption = False,
    lake: LakeOption = None,
) -> None:
    """Add a design, with its scan if it was printed."""
    say_added(opened(lake).add_part(print_id, design, scan, deviations, printed, settings, replace))


@app.command()
def welds(
    table: Annotated[Path, typer.Argument(help="CSV, Excel or the MAP layout.")],
    settings: SettingsOption = None,
    replace: ReplaceOption = False,
    lake: LakeOption = None,
) -> None:
    """Add a table of welds."""
    say_added(opened(lake).add_welds(table, settings, replace))


def say_added(places: list[Path]) -> None:
    for place in places:
        print(f"Added {place}")
    print("Next: am run" if places else "Already in the inbox; nothing changed.")
