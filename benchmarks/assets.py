"""Every step and command on a fresh simulated lake, and on one with ten times the inputs.

Each step gets an `am run` of its own. Its time is Dagster's, summed over the prints, with its imports.
"""

import argparse
import tempfile
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import pandas as pd
import trimesh

from am_assets.automation.instance import open_instance
from am_assets.project import Project
from am_assets.shape import simulate as shape
from am_assets.shape.specimens import SPECIMENS, specimen
from am_assets.video import simulate as video
from am_assets.weld import simulate as weld
from benchmarks.measure import AM, measure

LAYERS, DESIGNS, WELDS, POINTS = 5, 5, 1600, 100_000  # the last design of each five is not scanned
Row = tuple[str, float, float]


def fill(project: Project, scale: int) -> None:
    layers = [video.Layer(defects=[video.Defect(108, 31)], seed=100 + n) for n in range(LAYERS * scale)]
    video.write_print(project.lake.prints / "build", layers)
    for number, name in zip(range(DESIGNS * scale), cycle(SPECIMENS)):
        design = specimen(name).apply_scale(1 + 0.02 * (number // len(SPECIMENS)))
        scan = shape.print_and_scan(design, 100 + number)[0] if (number + 1) % DESIGNS else None
        shape.write_print(project.lake.prints / f"{name}-{number}", design, scan)
    weld.simulate(WELDS * scale, seed=100).to_csv(project.lake.welds / "welds.csv", index=False)
    (project.lake.welds / "welds.csv.toml").write_text("is_simulated = true")


def steps(project: Project) -> Iterator[Row]:
    for step in project.graph.steps:
        usage = measure(AM, "run", "--select", step.name, "--lake", project.lake.root)
        with open_instance(project.lake) as instance:
            stats = [s for run in instance.get_runs() for s in instance.get_run_step_stats(run.run_id)]
        own = [s.end_time - s.start_time for s in stats if s.step_key == step.name]
        yield f"`{step.name}`", sum(own), usage.peak_mb


def commands(project: Project, folder: Path, scale: int) -> Iterator[Row]:
    design = specimen("towers").apply_scale(scale**0.5)
    design.export(folder / "design.stl")
    scan = shape.print_and_scan(design, 1, shape.ideal_printer, shape.Scanner(points=POINTS * scale))[0]
    trimesh.PointCloud(scan).export(folder / "scan.ply")
    video.write_avi(folder / "layer.avi", video.Layer(passes=4 * scale).frames())
    weld.simulate(WELDS * scale, seed=101).to_csv(folder / "more.csv", index=False)
    for name, arguments in {
        "run": [],
        "status": [],
        "report": [],
        "sql": ["SELECT print_id, avg(intensity) FROM imputed_intensity GROUP BY ALL"],
        "predict part": ["design.stl", "--out", "part"],
        "predict welds": ["more.csv", "--out", "welds.csv"],
        "add video": ["layer.avi", "--print", "new"],
        "add part": ["--design", "design.stl", "--scan", "scan.ply", "--print", "new"],
        "add welds": ["more.csv"],
    }.items():
        usage = measure(AM, *name.split(), *arguments, "--lake", project.lake.root, cwd=folder)
        yield f"`am {name}`", usage.seconds, usage.peak_mb


def timings(folder: Path, scale: int) -> pd.DataFrame:
    folder.mkdir(parents=True)
    fill(project := Project.open(folder / "lake"), scale)
    rows = [*steps(project), *commands(project, folder, scale)]
    return pd.DataFrame(rows, columns=["Job", f"{scale}× (s)", f"{scale}× (MB)"]).set_index("Job")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the lakes, for profiling")
    keep = parser.parse_args().keep
    with tempfile.TemporaryDirectory() as scratch:
        table = pd.concat([timings(Path(keep or scratch, str(scale)), scale) for scale in (1, 10)], axis=1)
    table["Ratio"] = table["10× (s)"] / table["1× (s)"]
    print(table.to_markdown(floatfmt=("", ".2f", ".0f", ".2f", ".0f", ".1f")))


if __name__ == "__main__":
    main()
