"""The places that hold files, behind one interface. Nothing here imports from the layers above.

`store.py` has the interface and `rules.py` a store's limits. `routing.py` sends each path to its implementation: `s3/`,
`gcs/`, `local.py`, or `urls/` for whatever else can be read. A new kind of store is a new folder, named there.
`transport.py`, `pool.py` and `receiving.py` hold what the stores that speak HTTP share.
"""
