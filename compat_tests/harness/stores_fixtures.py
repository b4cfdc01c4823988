"""Fixtures that give a test a bucket of its own, on a loopback server."""

import asyncio
import shutil

import pytest

from harness import stores
from harness.stores_gcs import StrictGcsLayer, gcs_server, new_gcs_bucket
from harness.stores_strict import strict_layer
from ligate_fs import LigateFileSystem
from ligate_fs.stores.embedded import embedded_store


class Strict:
    """A bucket behind a strict layer. `plain` looks at it from behind the layer."""

    def __init__(self, layer, new_bucket, endpoint_option):
        self.layer, self._new_bucket, self._endpoint_option = layer, new_bucket, endpoint_option
        self.renew()

    def renew(self, **changes):
        self.layer.reset(**changes)
        self.plain = self._new_bucket()
        self.root = self.plain.root
        self.options = {**self.plain.options, self._endpoint_option: self.layer.endpoint_url, "store": self.layer.rules}
        self.fs = LigateFileSystem(**self.options)

    def files(self):
        return {key: self.plain.get(key) for key in self.plain.keys() if not key.endswith("/")}


@pytest.fixture(scope="session")
def gcs_endpoint():
    pytest.importorskip("google.cloud.storage")
    if not shutil.which("fake-gcs-server"):
        pytest.skip("fake-gcs-server is not installed")
    with gcs_server() as endpoint:
        yield endpoint


@pytest.fixture
def gcs_store(gcs_endpoint):
    """A new bucket on fake-gcs-server: see stores_gcs.GcsBucket."""
    return new_gcs_bucket(gcs_endpoint)


@pytest.fixture(scope="session")
def strict_servers():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("S3_UPLOAD_PART_MIN_SIZE", "1")
        with embedded_store() as moto, strict_layer(moto.endpoint_url) as layer:
            patch.undo()
            yield layer, moto


@pytest.fixture(scope="session")
def strict_gcs_layer(gcs_endpoint):
    with strict_layer(gcs_endpoint, StrictGcsLayer) as layer:
        yield layer


@pytest.fixture
def no_pauses(monkeypatch):
    """Retries in this process follow one another at once."""
    monkeypatch.setattr("aiobotocore.endpoint.AioEndpoint._sleep", lambda *_: asyncio.sleep(0))
    monkeypatch.setattr("ligate_fs.stores.s3.library._CREDENTIAL_PAUSES", (0, 0))
    monkeypatch.setattr("ligate_fs.stores.urls.web.FIRST_PAUSE", 0)


@pytest.fixture
def strict(strict_servers, no_pauses):
    """A bucket on S3, with AWS's rules at a small scale."""
    layer, moto = strict_servers
    return Strict(layer, lambda: stores.new_bucket(moto), "endpoint_url")


@pytest.fixture
def strict_gcs(strict_gcs_layer, monkeypatch):
    from ligate_fs.stores.gcs import library

    monkeypatch.setattr(library, "RETRY", library.RETRY.with_delay(initial=0.002).with_timeout(5))
    return Strict(strict_gcs_layer, lambda: new_gcs_bucket(strict_gcs_layer.upstream), "gcs_emulator")


@pytest.fixture(params=["strict", "strict_gcs"])
def any_strict(request):
    return request.getfixturevalue(request.param)
