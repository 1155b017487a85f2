import os
from pathlib import Path

import pytest

from am_assets.lake.paths import Lake
from am_assets_tests import toy


@pytest.fixture(scope="session")
def public_data():
    folder = Path(os.environ.get("AM_PUBLIC_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        reason = f"the public data is not in {folder}; set AM_PUBLIC_DATA"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return folder.resolve()


@pytest.fixture
def toy_lake(tmp_path):
    """Two prints of the toy pipeline, not yet run."""
    lake = Lake(tmp_path / "lake").create()
    toy.put(lake, "007", 1, "1 2")
    toy.put(lake, "007", 2, "3")
    toy.put(lake, "b", 1, "10")
    toy.calls.clear()
    return lake
