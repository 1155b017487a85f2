"""Runs and registered models in the lake's own MLflow."""

import logging
import math
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from am_assets.lake.files import locked, swap_in, write_text
from am_assets.lake.operation import QUIET_ENVIRONMENT, Cluster
from am_assets.lake.paths import Lake

if TYPE_CHECKING:
    from mlflow import MlflowClient

    from am_assets.lake.job import Job

_STORED_PLACES = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "model_versions": ["source", "storage_location"],
}


def tracking_uri(lake: Lake) -> str:
    cluster = Cluster.of(lake)
    if cluster.host:
        return cluster.database_url("am_mlflow")
    return "sqlite:///" + str(lake.mlflow / "mlflow.db").replace("%", "%25").replace("?", "%3F")


def client(lake: Lake) -> "MlflowClient":
    return _client(lake, tracking_uri(lake))


@cache
def _client(lake: Lake, uri: str) -> "MlflowClient":
    os.environ.update(QUIET_ENVIRONMENT)
    from mlflow import MlflowClient
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    logging.getLogger("mlflow").setLevel(logging.ERROR)
    with locked(lake.lock("mlflow")):  # two first openings would both create the tables
        marker, artifacts = lake.mlflow / "place.txt", (lake.mlflow / "artifacts").as_uri()
        if not marker.exists() and uri.startswith("sqlite"):
            _create_database(lake, lambda place: SqlAlchemyStore(place, artifacts).engine.dispose())
        SqlAlchemyStore(uri, artifacts)
        if not marker.exists():
            write_text(marker, lake.mlflow.as_uri())
    follow_move(lake)
    return MlflowClient(uri, uri)


def _create_database(lake: Lake, create: Callable[[str], None]) -> None:
    """Under another name, because a kill among MLflow's migrations leaves a database that never opens."""
    if not (lake.mlflow / "mlflow.db").exists():
        lake.mlflow.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            create(f"sqlite:///{folder}/mlflow.db")
            shutil.copyfile(f"{folder}/mlflow.db", lake.mlflow / "new.db")
        (lake.mlflow / "new.db").replace(lake.mlflow / "mlflow.db")


def follow_move(lake: Lake) -> None:
    """MLflow stores absolute addresses: point them at where the lake is now."""
    marker, here = lake.mlflow / "place.txt", lake.mlflow.as_uri()
    if not marker.exists() or marker.read_text() == here:
        return
    import sqlalchemy

    with locked(lake.lock("mlflow")):
        places = {"old": marker.read_text() + "/", "new": here + "/"}
        engine = sqlalchemy.create_engine(tracking_uri(lake))
        with engine.begin() as connection:
            for table, columns in _STORED_PLACES.items():
                changes = ", ".join(f"{column} = replace({column}, :old, :new)" for column in columns)
                connection.execute(sqlalchemy.text(f"UPDATE {table} SET {changes}"), places)
        engine.dispose()
        write_text(marker, here)


def log_run(job: "Job", name: str, params: Mapping[str, Any], metrics: Mapping[str, float]) -> str:
    mlflow = client(job.lake)
    from mlflow.entities import Metric, Param

    with locked(job.lake.lock("mlflow")):
        found = mlflow.get_experiment_by_name(job.step.group)
        place = (job.lake.mlflow / "artifacts" / job.step.group).as_uri()
        experiment = found.experiment_id if found else mlflow.create_experiment(job.step.group, place)
    tags = {
        **job.labels,
        "asset": job.step.name,
        "dagster_run_id": job.run_id,
        "fingerprint": job.fingerprint,
        "code_version": job.step.code_version,
        "is_simulated": job.is_simulated,
    }
    run_id = mlflow.create_run(
        experiment, run_name=name, tags={k: str(v) for k, v in tags.items()}
    ).info.run_id
    now = int(time.time() * 1000)
    mlflow.log_batch(
        run_id,
        metrics=[Metric(_plain(k), float(v), now, 0) for k, v in metrics.items() if math.isfinite(v)],
        params=[Param(_plain(key), str(value)) for key, value in params.items()],
    )
    mlflow.set_terminated(run_id)
    return run_id


def log_model(
    job: "Job",
    name: str,
    save: Callable[[Path], Any],
    loader_module: str,
    params: Mapping[str, Any],
    metrics: Mapping[str, float],
) -> dict[str, str]:
    """The address holds the fingerprint, not a version number, so that a repeated run gives the same rows."""
    name, alias, mlflow = _plain(name), f"f{job.fingerprint}", client(job.lake)
    folder = job.lake.mlflow / "models" / name / job.fingerprint
    _save(folder, save, loader_module)
    run_id = log_run(job, name, params, metrics)
    with tempfile.TemporaryDirectory() as plots:
        for plot, image in job.plots.items():
            Path(plots, f"{plot}.png").write_bytes(image)
        mlflow.log_artifacts(run_id, plots)
    with locked(job.lake.lock("mlflow")):
        if not mlflow.search_registered_models(f"name = '{name}'"):
            mlflow.create_registered_model(name, description=job.step.tables[0].description)
        tags = {"is_simulated": str(job.is_simulated)}
        registered = mlflow.create_model_version(name, folder.as_uri(), run_id, tags=tags)
        mlflow.set_registered_model_alias(name, alias, registered.version)
    path = (folder / "data" / "model").relative_to(job.lake.root)
    return {"model_uri": f"models:/{name}@{alias}", "model_path": str(path)}


def _save(folder: Path, save: Callable[[Path], Any], loader_module: str) -> None:
    import mlflow.pyfunc

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        files, model = Path(scratch, "model"), Path(scratch, "packaged")
        files.mkdir()
        save(files)
        # No requirement is named: this package is on no index, and its name there could be a stranger's.
        mlflow.pyfunc.save_model(model, loader_module=loader_module, data_path=files, pip_requirements=[])
        swap_in(model, folder)


def _plain(name: str) -> str:
    return re.sub(r"[^\w.\-]+", "_", name).strip("_.")[:200]
