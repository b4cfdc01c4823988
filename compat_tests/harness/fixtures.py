"""Fixtures that every test folder shares."""

import os
from pathlib import Path

import pytest

os.environ.update(AWS_ACCESS_KEY_ID="ligate-test", AWS_SECRET_ACCESS_KEY="ligate-test", AWS_EC2_METADATA_DISABLED="true")

SHARED_DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data with known answers, which lies beside the checkout."""
    if not SHARED_DATA.is_dir():
        pytest.skip("real data is not in ../shared/data")
    return SHARED_DATA
