import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["NIPYPE_NO_ET"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real scans and tables."""
    if "ADSIG_TEST_DATA" not in os.environ:
        pytest.skip("ADSIG_TEST_DATA is not set")
    folder = Path(os.environ["ADSIG_TEST_DATA"]).resolve()
    assert folder.is_dir(), f"ADSIG_TEST_DATA names no folder: {folder}"
    return folder
