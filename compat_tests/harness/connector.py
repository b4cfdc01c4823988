"""Fixtures and helpers for the tests of the connector."""

import itertools

import pytest

from ligate_fs import HadoopFileSystem, LigateFileSystem

on_s3 = pytest.mark.parametrize("store", ["moto_store", "minio_store"], indirect=True)
on_moto = pytest.mark.parametrize("store", ["moto_store"], indirect=True)


@pytest.fixture(params=["moto_store", "minio_store", "gcs_store"])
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
    """The bucket, as `fs` and `hadoop` name it."""
    return store.url("").removeprefix("s3://").rstrip("/")


def put(bucket, files):
    for key, data in files.items():
        bucket.put(key, data)


def stored(bucket):
    """What a plain client finds."""
    return {key: bucket.get(key) for key in bucket.keys()}


def seen(strict):
    """Every file as ligate shows it."""
    names = [name for name in strict.fs.find(strict.root) if "/_temporary/" not in name]
    return {strict.fs.split_path(name)[1]: strict.fs.cat_file(name) for name in names}


def killed_at_every_request(strict, prepare, act):
    """Yields after each kill. The store hears nothing of the victim from that request on, not even its clean-up."""
    for allowed in itertools.count():
        strict.renew()
        prepare()
        served = itertools.count()
        strict.layer.fault = lambda call, served=served, allowed=allowed: (
            (400, "Killed") if next(served) >= allowed else None
        )
        try:
            act()
        except OSError:
            strict.layer.fault = None
            yield
        else:
            assert allowed > 2
            return
