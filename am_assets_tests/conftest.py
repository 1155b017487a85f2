import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def public_data():
    folder = Path(os.environ.get("AM_PUBLIC_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        reason = f"the public data is not in {folder}; set AM_PUBLIC_DATA"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return folder.resolve()
