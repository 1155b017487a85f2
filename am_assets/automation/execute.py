"""Carries out one Dagster run, inside a worker process of `am run`."""

from functools import cache

import dagster as dg

from am_assets.automation import jobs
from am_assets.automation.assets import PRINTS
from am_assets.automation.instance import OWNER_TAG, close_dead_runs, open_instance
from am_assets.lake.backlog import Work
from am_assets.lake.files import locked
from am_assets.lake.paths import Lake


def execute(lake: Lake, work: Work, owner: str) -> tuple[str, list[str]]:
    """Gives the run's id, and the message of each step that failed."""
    instance = _instance(lake)
    tags = jobs.tags(work) | {OWNER_TAG: owner}
    if work.print_id:
        with locked(lake.lock("dagster")):
            instance.add_dynamic_partitions(str(PRINTS.name), [work.print_id])
        tags["dagster/partition"] = work.print_id
    job = dg.build_reconstructable_job(
        "am_assets.definitions",
        "build_job",
        reconstructable_kwargs={"lake": str(lake.root), "name": jobs.job_name(work)},
        reconstructor_working_directory=str(lake.work),
    )
    with dg.execute_job(
        job,
        instance,
        run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
        tags=tags,
        asset_selection=[dg.AssetKey(asset) for asset in work.assets],
    ) as result:
        errors = [event.step_failure_data.error for event in result.get_step_failure_events()]
        messages = [(error.cause or error).message.split(": ", 1)[-1].strip() for error in errors if error]
        return result.run_id, messages or ([] if result.success else [f"The run for {work.scope} failed."])


@cache
def _instance(lake: Lake) -> dg.DagsterInstance:
    instance = open_instance(lake)
    close_dead_runs(lake, instance)
    return instance
