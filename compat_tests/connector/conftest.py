import pytest

from ligate_fs import HadoopFileSystem, LigateFileSystem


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
