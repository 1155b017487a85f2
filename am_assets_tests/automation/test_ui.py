import shutil
import time

import dagster as dg
import pytest

from am_assets import open_lake
from am_assets.automation.instance import SCOPE_TAG, open_instance
from am_assets.lake.paths import Lake
from am_assets_tests.support import serving, wait_for

pytestmark = pytest.mark.slow


def test_materialize_lineage_and_the_model_registry(demo_copy, browser, tmp_path):
    # Every input counts as still arriving, so the sensor leaves the asset to the button.
    (demo_copy / "lake.toml").write_text("format_version = 1\n[automation]\nquiet_s = 100000\n")
    shutil.rmtree(demo_copy / "assets/weld_pca")
    page = browser.new_page(viewport={"width": 1600, "height": 1000})
    page.set_default_timeout(120_000)
    with (
        serving(demo_copy, tmp_path / "ui.log") as (dagster, mlflow),
        open_instance(Lake(demo_copy)) as instance,
    ):
        page.goto(f"{dagster}/assets/weld_pca")
        page.get_by_role("button", name="Materialize", exact=False).first.click()
        [run] = wait_for(lambda: instance.get_runs(dg.RunsFilter(job_name="__ASSET_JOB")), "the button's run")
        wait_for(lambda: instance.get_run_by_id(run.run_id).is_finished, "its end")
        assert instance.get_run_by_id(run.run_id).is_success
        assert len(open_lake(demo_copy).read("weld_pca"))

        page.goto(f"{dagster}/asset-groups")
        for group in ("video", "shape", "weld", "sql", "report"):
            page.locator("foreignObject").get_by_text(group, exact=True).first.wait_for()
        page.goto(f"{dagster}/assets/print_quality?view=lineage&lineageScope=upstream")
        for asset in ("layer_summary", "part_tolerance"):
            page.locator("foreignObject").get_by_text(asset).first.wait_for()

        page.goto(f"{mlflow}/#/models")
        for model in ("lstm_model", "video-model1-sim-wedge", "weld"):
            page.get_by_text(model).first.wait_for()


def test_a_print_copied_slowly_is_processed_once_after_the_copy(tutorial_files, tmp_path):
    lake = open_lake(tmp_path / "lake")
    folder = lake.project.lake.prints / "slow"
    with serving(lake.paths.root, tmp_path / "ui.log"), open_instance(lake.paths) as instance:
        (folder / "video").mkdir(parents=True)
        content = (tutorial_files / "layer1.avi").read_bytes()
        with (folder / "video/1.avi").open("wb", buffering=0) as file:
            for start in range(0, len(content), step := len(content) // 10):
                file.write(content[start : start + step])
                time.sleep(2)
        copied = time.time()
        wait_for(
            lambda: len(lake.sql("FROM print_quality WHERE video_verdict = 'hot spots'")), "print_quality"
        )
        wait_for(lambda: (lake.paths.reports / "prints/slow.html").exists(), "the print's page")
        wait_for(lambda: all(run.is_finished for run in instance.get_runs()), "the runs' end")
        [record] = instance.get_run_records(dg.RunsFilter(tags={SCOPE_TAG: "print slow"}))
        assert record.dagster_run.is_success and record.start_time > copied
