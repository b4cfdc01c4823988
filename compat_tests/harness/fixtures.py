"""Fixtures that every test folder shares."""

import os
import shutil
from pathlib import Path

import pytest

from harness import stores
from ligate_fs.stores.embedded import embedded_store

pytest_plugins = ["harness.stores_fixtures"]

os.environ.update(
    STORAGE_EMULATOR_HOST="http://127.0.0.1:9",
    GCE_METADATA_HOST="127.0.0.1:9",
    GCE_METADATA_IP="127.0.0.1:9",
    AWS_ACCESS_KEY_ID="ligate-test",
    AWS_SECRET_ACCESS_KEY="ligate-test",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",  # a client that a test forgot to point at a store reaches nothing
)

SHARED_DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data with known answers, which lies beside the checkout."""
    if not SHARED_DATA.is_dir():
        pytest.skip("real data is not in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def moto_server():
    with embedded_store() as store:
        yield store


@pytest.fixture(scope="session")
def minio_server():
    if not shutil.which("minio"):
        pytest.skip("minio is not installed")
    with stores.minio_server() as store:
        yield store


@pytest.fixture
def moto_store(moto_server):
    """A new bucket on moto: see stores.Bucket."""
    return stores.new_bucket(moto_server)


@pytest.fixture
def minio_store(minio_server):
    """A new bucket on a real MinIO: see stores.Bucket."""
    return stores.new_bucket(minio_server)
