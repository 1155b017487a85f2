"""Plots of deviations and scores. Deviations are blue for missing material, red for excess, grey at zero."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from am_assets.shape.points import thinned
from am_assets.shape.slicing import XYZ

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BLUE, GREY, RED = "#2166ac", "#9a9a9a", "#b2182b"
COLOUR_MAP = "coolwarm"
MOST_MAP_POINTS = 30_000


def colour_limit(deviations: np.ndarray) -> float:
    return max(float(np.quantile(np.abs(deviations), 0.995)), 1e-3)


def deviation_colours(deviations: np.ndarray) -> np.ndarray:
    from matplotlib import colormaps

    return colormaps[COLOUR_MAP](0.5 + deviations / (2 * colour_limit(deviations)), bytes=True)


def _figure(height: float) -> "Figure":
    from matplotlib.figure import Figure

    return Figure(figsize=(6.5, height), layout="constrained")


def deviation_map(points: pd.DataFrame) -> Any:
    """A plotly figure that can be turned."""
    import plotly.graph_objects as go

    points = points.iloc[thinned(len(points), MOST_MAP_POINTS)]
    x, y, z, values = (points[name].to_numpy(np.float32) for name in [*XYZ, "deviation_mm"])
    limit, shades = colour_limit(values), np.linspace(-1, 1, 11)
    scale = [f"rgb({red},{green},{blue})" for red, green, blue, _ in deviation_colours(shades)]
    bar = {
        "title": {"text": "Deviation (mm)", "side": "top"},
        "orientation": "h",
        "y": -0.15,
        "thickness": 12,
    }
    marker = {
        "size": 2.5,
        "color": values,
        "colorscale": scale,
        "cmin": -limit,
        "cmax": limit,
        "colorbar": bar,
    }
    hover = "%{marker.color:+.3f} mm at (%{x:.1f}, %{y:.1f}, %{z:.1f})<extra></extra>"
    figure = go.Figure(go.Scatter3d(x=x, y=y, z=z, mode="markers", marker=marker, hovertemplate=hover))
    scene = {f"{axis}axis_title": f"{axis} (mm)" for axis in XYZ}
    figure.update_scenes(aspectmode="data", camera_eye={"x": 1.5, "y": -1.9, "z": 1.2}, **scene)
    return figure.update_layout(template="plotly_white", height=520, margin={"l": 0, "r": 0, "t": 0, "b": 0})


def deviation_views(points: pd.DataFrame) -> "Figure":
    """The part from above and from the front."""
    points = points.iloc[thinned(len(points), MOST_MAP_POINTS)]
    figure, limit = _figure(3), colour_limit(points["deviation_mm"].to_numpy())
    views = (
        ("From above", "y", points.sort_values("z")),
        ("From the front", "z", points.sort_values("y")[::-1]),
    )
    for axes, (title, upward, ordered) in zip(figure.subplots(1, 2), views, strict=True):
        dots = axes.scatter(
            "x", upward, 4, "deviation_mm", data=ordered, cmap=COLOUR_MAP, vmin=-limit, vmax=limit, lw=0
        )
        axes.set(title=title, xlabel="x (mm)", ylabel=f"{upward} (mm)", aspect="equal")
    figure.colorbar(dots, ax=figure.axes, label="Deviation (mm)", shrink=0.8)
    return figure


def deviation_histogram(
    deviations: np.ndarray, tolerance_mm: float, weights: np.ndarray | None = None
) -> "Figure":
    figure = _figure(2.6)
    axes, limit = figure.subplots(), 1.2 * max(colour_limit(deviations), tolerance_mm)
    counts, edges = np.histogram(np.clip(deviations, -limit, limit), 80, (-limit, limit), weights=weights)
    middles = (edges[1:] + edges[:-1]) / 2
    colours = np.select([middles < -tolerance_mm, middles > tolerance_mm], [BLUE, RED], GREY)
    axes.bar(middles, 100 * counts / counts.sum(), np.diff(edges), color=colours)
    axes.vlines([-tolerance_mm, tolerance_mm], 0, axes.get_ylim()[1], "black", "dashed", label="Tolerance")
    axes.set(xlabel="Deviation (mm); negative is missing material", ylabel="Share of surface (%)")
    axes.legend(frameon=False)
    return figure


def score_plot(scores: pd.DataFrame) -> "Figure":
    figure = _figure(3.2)
    axes, errors = (
        figure.subplots(),
        np.sqrt(scores.groupby("model")["mse_mm2"].mean()).sort_values(ascending=False),
    )
    axes.barh(errors.index, errors, color=[BLUE if name == "served" else GREY for name in errors.index])
    axes.plot(np.sqrt(scores["mse_mm2"]), scores["model"], "k.", label="One fold")
    axes.set(xlabel="RMS error on held-out surface (mm)")
    axes.legend(frameon=False)
    return figure


def held_out_plot(held_out: pd.DataFrame) -> "Figure":
    figure = _figure(4)
    axes, limit = figure.subplots(), colour_limit(held_out["measured_mm"].to_numpy())
    extent = (-limit, limit, -limit, limit)
    dots = axes.hexbin(
        "measured_mm", "served_mm", data=held_out, gridsize=60, extent=extent, bins="log", mincnt=1
    )
    axes.axline((0, 0), slope=1, color="black", linewidth=0.8)
    axes.set(xlabel="Measured deviation (mm)", ylabel="Predicted when held out (mm)", aspect="equal")
    figure.colorbar(dots, label="Cells")
    return figure
