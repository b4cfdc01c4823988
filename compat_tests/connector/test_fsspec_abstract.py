"""fsspec's own suite for filesystems."""

import pytest
from fsspec.tests import abstract

from ligate_fs import LigateFileSystem


class Fixtures(abstract.AbstractFixtures):
    @pytest.fixture
    def fs(self, moto_store):
        return LigateFileSystem(**moto_store.options)

    @pytest.fixture
    def fs_path(self, moto_store):
        return moto_store.bucket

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
