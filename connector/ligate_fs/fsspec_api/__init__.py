"""The filesystem as fsspec's callers know it: pandas, pyarrow, Dask and the users of s3fs or gcsfs."""
