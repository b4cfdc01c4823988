"""Listing, copying, moving and removing many keys, through fsspec and `ligate fs`, beside s3fs and obstore, on MinIO.

python compat_tests/benchmarks/connector_width.py [wide] [deep] [--keys 100000] [--only ls find ...] [--folder /dev/shm]

`wide` has every key under one prefix. `deep` has a folder for each digit of a key's number.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
from contextlib import nullcontext
from pathlib import Path

import obstore

from connector import BUCKET, clients_for, measure
from harness.commands import LIGATE
from harness.stores import delayed, minio_server


def key_names(shape, count):
    digits = [f"{number:0{len(str(count - 1))}}" for number in range(count)]
    return digits if shape == "wide" else ["/".join(name) for name in digits]


def fill(bucket_folder, root, names):
    """Straight onto MinIO's disk, as copies of one small object. By PUT it would take minutes."""
    seed = (bucket_folder / "seed" / "xl.meta").read_bytes()
    for name in names:
        (bucket_folder / root / name).mkdir(parents=True)
        (bucket_folder / root / name / "xl.meta").write_bytes(seed)


def count_on_disk(folder):
    return sum("xl.meta" in files for _, _, files in os.walk(folder))


def through_fsspec(fs, root, pattern):
    return {
        "ls": lambda: len(fs.ls(f"{BUCKET}/{root}", detail=True)),
        "find": lambda: len(fs.find(f"{BUCKET}/{root}")),
        "glob": lambda: len(fs.glob(f"{BUCKET}/{root}/{pattern}")),
        "du": lambda: fs.du(f"{BUCKET}/{root}"),
        "cp": lambda: fs.copy(f"{BUCKET}/{root}", f"{BUCKET}/new", recursive=True),
        "mv": lambda: fs.mv(f"{BUCKET}/{root}", f"{BUCKET}/new", recursive=True),
        "rm": lambda: fs.rm(f"{BUCKET}/{root}", recursive=True),
    }


def through_command(environment, root, pattern):
    url, new = f"s3://{BUCKET}/{root}", f"s3://{BUCKET}/new"

    def run(*words):
        return subprocess.check_output([LIGATE, "fs", *words], env=os.environ | environment).splitlines()

    return {
        "ls": lambda: len(run("ls", url)),
        "find": lambda: len(run("ls", "-r", url)),
        "glob": lambda: len(run("ls", f"{url}/{pattern}")),
        "du": lambda: int(run("du", url)[0].split()[0]),
        "cp": lambda: run("cp", "-r", url, new),
        "mv": lambda: run("mv", url, new),
        "rm": lambda: run("rm", "-r", url),
    }


def through_obstore(client, root):
    """It has no call for a tree or a pattern, so these are what its user would write."""
    store = client.store

    def keys():
        return [item["path"] for item in obstore.list(store, root).collect()]

    def copy():
        names = keys()
        client.each(lambda key: obstore.copy_async(store, key, "new" + key.removeprefix(root)), names)
        return names

    def level():
        found = obstore.list_with_delimiter(store, root)
        return len(found["objects"]) + len(found["common_prefixes"])

    return {
        "ls": level,
        "find": lambda: len(keys()),
        "du": lambda: sum(item["size"] for item in obstore.list(store, root).collect()),
        "cp": copy,
        "mv": lambda: obstore.delete(store, copy()),
        "rm": lambda: obstore.delete(store, keys()),
    }


def compare(shape, asked, clients, environment, disk):
    names = key_names(shape, asked.keys)
    pattern = "*77" if shape == "wide" else "*/" * (names[0].count("/") - 1) + "7/7"
    ways = {
        "ligate": through_fsspec(clients["ligate"].fs, shape, pattern),
        "ligate fs": through_command(environment, shape, pattern),
        "s3fs": through_fsspec(clients["s3fs"].fs, shape, pattern),
        "obstore": through_obstore(clients["obstore"], shape),
    }
    peer = ways["s3fs"]
    peer["mv"] = lambda: (peer["cp"](), peer["rm"]())  # Its own mv of a tree fails on the folder's name.
    total = len(names)
    answers = {"ls": len({name.split("/")[0] for name in names}), "find": total, "glob": total // 100, "du": total}
    left = {"cp": (total, total), "mv": (0, total), "rm": (0, 0)}
    for work in asked.only:
        runs = {}
        for way in (way for way in asked.ways if work in ways[way]):
            if not (disk / shape).exists():
                fill(disk, shape, names)
            *runs[way], result = measure(ways[way][work])
            if work in answers:
                assert result == answers[work], (work, way, result)
            else:
                assert (count_on_disk(disk / shape), count_on_disk(disk / "new")) == left[work], (work, way)
                shutil.rmtree(disk / "new", ignore_errors=True)
        cells = [f"{runs[way][0]:.2f}" if way in runs else "" for way in ways]
        ours = runs["ligate"]
        ratios = [f"{runs[way][0] / ours[0]:.2f}x" if way in runs else "" for way in ("s3fs", "obstore")]
        print(
            "|",
            " | ".join([shape, work, *cells, *ratios, f"{ours[1]:.2f}", str(ours[2].requests.total())]),
            "|",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=["wide", "deep"])
    parser.add_argument("--keys", type=int, default=100_000)
    parser.add_argument("--only", nargs="+", default=["ls", "find", "glob", "du", "cp", "mv", "rm"])
    parser.add_argument("--ways", nargs="+", default=["ligate", "ligate fs", "s3fs", "obstore"])
    parser.add_argument("--delay", type=float, default=0, help="seconds added to each request")
    parser.add_argument("--folder", help="where MinIO's data goes")
    asked = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(dir=asked.folder) as folder,
        minio_server(folder) as store,
        delayed(store.endpoint_url, asked.delay) if asked.delay else nullcontext(store.endpoint_url) as endpoint,
    ):
        store.make_bucket(BUCKET)
        clients = clients_for({**store.options, "endpoint_url": endpoint})
        for client in clients.values():
            client.write(["seed"], b"x")
        print(
            "| Shape | Work | ligate | ligate fs | s3fs | obstore | Against s3fs | Against obstore | CPU | Requests |"
        )
        print("|---" * 10 + "|")
        for shape in asked.shapes:
            compare(shape, asked, clients, store.environ | {"AWS_ENDPOINT_URL": endpoint}, Path(folder, BUCKET))


if __name__ == "__main__":
    main()
