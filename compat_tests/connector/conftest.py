import asyncio

import pytest

from harness import stores
from harness.stores_strict import strict_layer
from ligate_fs import HadoopFileSystem, LigateFileSystem
from ligate_fs.stores.embedded import embedded_store


@pytest.fixture(params=["moto_store", "minio_store"])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def fs(store):
    return LigateFileSystem(**store.options)


@pytest.fixture
def hadoop(fs):
    return HadoopFileSystem(fs)


@pytest.fixture
def root(store):
    return store.bucket


class Strict:
    """A bucket behind the strict layer. `plain` looks at it from behind the layer, with boto3."""

    def __init__(self, layer, moto):
        self.layer, self._moto = layer, moto
        self.renew()

    def renew(self, **changes):
        self.layer.reset(**changes)
        self.plain = stores.new_bucket(self._moto)
        self.root = self.plain.bucket
        self.options = {**self.plain.options, "endpoint_url": self.layer.endpoint_url, "store": self.layer.rules}
        self.fs = LigateFileSystem(**self.options)

    def files(self):
        return {key: self.plain.get(key) for key in self.plain.keys() if not key.endswith("/")}


@pytest.fixture(scope="session")
def strict_servers():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("S3_UPLOAD_PART_MIN_SIZE", "1")
        with embedded_store() as moto, strict_layer(moto.endpoint_url) as layer:
            patch.undo()
            yield layer, moto


@pytest.fixture
def strict(strict_servers, monkeypatch):
    monkeypatch.setattr("aiobotocore.endpoint.AioEndpoint._sleep", lambda *_: asyncio.sleep(0))
    return Strict(*strict_servers)
