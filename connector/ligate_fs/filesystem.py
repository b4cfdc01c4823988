from ligate_fs import paths


def resolve(url, storage_options=None):
    import fsspec

    path = paths.from_url(url)
    return (
        fsspec.filesystem("file")
        if paths.is_local(path)
        else fsspec.filesystem("s3", use_listings_cache=False, **(storage_options or {}))
    ), path
