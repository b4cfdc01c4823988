"""fsspec's own suite for filesystems."""

import pytest
from fsspec.tests import abstract

from ligate_fs.fsspec_api.filesystem import LigateFileSystem, LigateGcsFileSystem


class Fixtures(abstract.AbstractFixtures):
    @pytest.fixture(params=["moto_store", pytest.param("gcs_store", marks=pytest.mark.slow)])
    def store(self, request):
        return request.getfixturevalue(request.param)

    @pytest.fixture
    def fs(self, store):
        return (LigateGcsFileSystem if store.url("").startswith("gs:") else LigateFileSystem)(**store.options)

    @pytest.fixture
    def fs_path(self, store):
        return store.bucket

    @pytest.fixture
    def fs_join(self):
        return lambda *names: "/".join(names)

    @pytest.fixture
    def supports_empty_directories(self):
        return False


class TestCopy(abstract.AbstractCopyTests, Fixtures):
    pass


class TestGet(abstract.AbstractGetTests, Fixtures):
    pass


class TestPut(abstract.AbstractPutTests, Fixtures):
    pass


class TestPipe(abstract.AbstractPipeTests, Fixtures):
    pass


class TestOpen(abstract.AbstractOpenTests, Fixtures):
    pass
