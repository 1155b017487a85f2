"""What a step's function knows and may do besides returning rows."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from am_assets.lake.paths import Lake
from am_assets.lake.steps import Input, Labels, Step
from am_assets.lake.store import Stored

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

SettingsT = TypeVar("SettingsT")
log = logging.getLogger("am_assets")


def show_progress(level: int = logging.INFO) -> None:
    """Send the package's messages to the terminal."""
    handler = logging.StreamHandler()
    handler.setLevel(level)
    log.handlers, log.propagate = [handler], False
    log.setLevel(level)


@dataclass
class Job(Generic[SettingsT]):
    lake: Lake
    step: Step
    labels: Labels
    inputs: Sequence[Input]  # each with only the files and settings named in `reads`
    upstream: Mapping[str, Stored]
    fingerprint: str
    is_simulated: bool
    run_id: str
    facts: Any = None
    input_hashes: Sequence[Mapping[str, str]] = ()
    checks: list[dict[str, Any]] = field(default_factory=list)
    plots: dict[str, bytes] = field(default_factory=dict)
    pages: list[str] = field(default_factory=list)
    models: list[str] = field(default_factory=list)

    @property
    def settings(self) -> SettingsT:
        return self.inputs[0].settings

    @property
    def files(self) -> Mapping[str, Path]:
        return self.inputs[0].files

    def progress(self, message: str) -> None:
        log.info("    %s", message)

    def check(self, name: str, passed: bool, detail: str = "") -> None:
        """Give the result of a check that the step declares."""
        if name not in self.step.checks:
            raise KeyError(f"{self.step.name} declares no check {name!r}")
        self.checks.append({"name": name, "passed": bool(passed), "detail": detail})

    def plot(self, name: str, figure: "Figure") -> None:
        """Keep a plot with the asset. It shows in Dagster, and in MLflow if a model is logged after it."""
        image = BytesIO()
        figure.savefig(image, format="png", dpi=100)
        self.plots[name] = image.getvalue()

    def page(self, name: str) -> Path:
        """A place in reports/. A lost file is made again, and it goes when its asset does."""
        self.pages.append(name)
        return self.lake.reports / name

    def sql(self, query: str, parameters: Sequence[Any] = ()) -> "pd.DataFrame":
        """Query this call's share of the upstream assets."""
        from am_assets.lake.catalog import connect_to_stored

        with connect_to_stored(self.lake, self.upstream, query) as connection:
            return connection.execute(query, parameters).df()

    def log_run(self, name: str, params: Mapping[str, Any], metrics: Mapping[str, float]) -> None:
        """Record in MLflow a candidate that is not served."""
        from am_assets.lake import tracking

        tracking.log_run(self, name, params, metrics)

    def log_model(
        self,
        name: str,
        save: Callable[[Path], Any],
        loader_module: str,
        params: Mapping[str, Any],
        metrics: Mapping[str, float],
    ) -> dict[str, str]:
        """Register the files that `save` writes into a folder. Gives `model_uri` and `model_path`."""
        from am_assets.lake import tracking

        address = tracking.log_model(self, name, save, loader_module, params, metrics)
        self.models.append(address["model_path"])
        return address
