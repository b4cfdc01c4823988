"""The connector beside s3fs, obstore and pyarrow, on MinIO.

python compat_tests/benchmarks/connector.py [small] [large] [join] [--delay 0.02] [--repeat 3]
"""

import argparse
import asyncio
import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

import obstore
import pyarrow.fs
import s3fs

import ligate_fs
from harness.stores import delayed, minio_server

BUCKET = "bench"
AT_ONCE = 64
"""Small requests that every client may have under way."""


class Fsspec:
    def __init__(self, fs):
        self.fs = fs

    def write(self, keys, data):
        self.fs.pipe({f"{BUCKET}/{key}": data for key in keys}, batch_size=AT_ONCE)

    def read(self, keys):
        return list(self.fs.cat([f"{BUCKET}/{key}" for key in keys], batch_size=AT_ONCE).values())

    def count(self, folder):
        return len(self.fs.find(f"{BUCKET}/{folder}", detail=True))


class Obstore:
    def __init__(self, options):
        keys = {"access_key_id": options["key"], "secret_access_key": options["secret"], "region": "us-east-1"}
        self.store = obstore.store.S3Store(
            BUCKET, endpoint=options["endpoint_url"], client_options={"allow_http": True}, **keys
        )

    def each(self, function, keys):
        async def work():
            slots = asyncio.Semaphore(AT_ONCE)

            async def one(key):
                async with slots:
                    return await function(key)

            results.extend(await asyncio.gather(*map(one, keys)))

        results = []
        asyncio.run(work())
        return results

    def write(self, keys, data):
        self.each(lambda key: obstore.put_async(self.store, key, data), keys)

    def read(self, keys):
        async def get(key):
            return await (await obstore.get_async(self.store, key)).bytes_async()

        return self.each(get, keys)

    def count(self, folder):
        return len(obstore.list(self.store, folder).collect())


class Pyarrow:
    def __init__(self, options):
        keys = {"access_key": options["key"], "secret_key": options["secret"], "region": "us-east-1"}
        self.fs = pyarrow.fs.S3FileSystem(endpoint_override=options["endpoint_url"], allow_delayed_open=True, **keys)
        self.pool = ThreadPoolExecutor(AT_ONCE)

    def write(self, keys, data):
        def put(key):
            with self.fs.open_output_stream(f"{BUCKET}/{key}") as stream:
                stream.write(data)

        list(self.pool.map(put, keys))

    def read(self, keys):
        return list(self.pool.map(lambda key: self.fs.open_input_file(f"{BUCKET}/{key}").read_buffer(), keys))

    def count(self, folder):
        return sum(
            info.is_file
            for info in self.fs.get_file_info(pyarrow.fs.FileSelector(f"{BUCKET}/{folder}", recursive=True))
        )


def clients_for(options):
    peer = s3fs.S3FileSystem(**options, use_listings_cache=False, config_kwargs={"max_pool_connections": AT_ONCE})
    return {
        "ligate": Fsspec(ligate_fs.LigateFileSystem(**options)),
        "s3fs": Fsspec(peer),
        "obstore": Obstore(options),
        "pyarrow": Pyarrow(options),
    }


def measure(action):
    before, wall, cpu = ligate_fs.traffic(), time.perf_counter(), time.process_time()
    result = action()
    return time.perf_counter() - wall, time.process_time() - cpu, ligate_fs.traffic() - before, result


def compare(title, clients, action, repeat, is_right=lambda result: True):
    runs = {name: [] for name in clients}
    for _ in range(repeat):
        for name, client in clients.items():
            *figures, result = measure(lambda client=client: action(client))
            assert is_right(result), (title, name)
            runs[name].append(figures)
            del result
    best = {name: min(figures, key=lambda run: run[0]) for name, figures in runs.items()}
    ours = best["ligate"]
    cells = [f"{wall:.2f} ({cpu:.2f})" for wall, cpu, _ in best.values()]
    ratios = [f"{best[name][0] / ours[0]:.2f}x" for name in ("s3fs", "obstore")]
    print("|", " | ".join([title, *cells, *ratios, str(ours[2].requests.total())]), "|", flush=True)


def small(clients, repeat):
    data, keys = random.randbytes(3000), [f"small/{number % 10}/{number}" for number in range(2000)]
    compare("write 2,000 x 3 KB", clients, lambda client: client.write(keys, data), repeat)
    compare(
        "read 2,000 x 3 KB",
        clients,
        lambda client: client.read(keys),
        repeat,
        lambda got: list(map(bytes, got)) == [data] * 2000,
    )
    compare("list 2,000 keys", clients, lambda client: client.count("small"), repeat, lambda count: count == 2000)


def large(clients, repeat):
    data = random.randbytes(256_000_000)
    compare("write 256 MB", clients, lambda client: client.write(["large"], data), repeat)
    compare(
        "read 256 MB",
        clients,
        lambda client: client.read(["large"]),
        repeat,
        lambda got: data.startswith(memoryview(got[0])) and len(got[0]) == len(data),
    )


def join(clients, setup, repeat):
    print(
        "\n| Join | Way | Seconds | Against serial | Bytes through the client | Requests |\n|---|---|---|---|---|---|"
    )
    fs, peer, target = clients["ligate"].fs, clients["s3fs"].fs, f"{BUCKET}/joined"
    for title, count, size in [("64 x 8 MB", 64, 8_000_000), ("2,000 x 250 KB", 2000, 250_000)]:
        data, keys = random.randbytes(size), [f"join{count}/{number:04}" for number in range(count)]
        setup.write(keys, data)
        sources = [f"{BUCKET}/{key}" for key in keys]

        def serial(sources=sources):
            with peer.open(target, "wb") as file:
                for source in sources:
                    file.write(peer.cat_file(source))

        baseline = measure(serial)[0]
        print(f"| {title} | serial download and upload (s3fs) | {baseline:.2f} | | 200% | |", flush=True)
        for strategy in ("copy", "manifest"):
            runs = [
                measure(lambda s=sources, way=strategy: fs.merge(f"{target}-{way}", s, strategy=way))
                for _ in range(repeat)
            ]
            wall, _, moved, _ = min(runs, key=lambda run: run[0])
            assert fs.size(f"{target}-{strategy}") == count * size
            assert fs.cat_file(f"{target}-{strategy}", size * 33, size * 34) == data
            share = (moved.bytes_read + moved.bytes_written) / (count * size)
            print(
                f"| {title} | {strategy} | {wall:.2f} | {baseline / wall:.1f}x |",
                f"{share:.3%} | {moved.requests.total()} |",
                flush=True,
            )
        setup.fs.rm(sources)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", default=["small", "large", "join"])
    parser.add_argument("--delay", type=float, default=0, help="seconds added to each request")
    parser.add_argument("--repeat", type=int, default=3, help="the best of this many runs counts")
    asked = parser.parse_args()
    with (
        minio_server() as store,
        delayed(store.endpoint_url, asked.delay) if asked.delay else nullcontext(store.endpoint_url) as endpoint,
    ):
        store.make_bucket(BUCKET)
        clients = clients_for({**store.options, "endpoint_url": endpoint})
        for client in clients.values():
            client.write([f"warm/{number}" for number in range(AT_ONCE)], b"x")
        print("Seconds (the client's CPU seconds)\n")
        print(
            "| Work |",
            " | ".join(clients),
            "| Against s3fs | Against obstore | ligate's requests |\n" + "|---" * 8 + "|",
        )
        if "small" in asked.work:
            small(clients, asked.repeat)
        if "large" in asked.work:
            large(clients, asked.repeat)
        if "join" in asked.work:
            join(clients, Fsspec(ligate_fs.LigateFileSystem(**store.options)), asked.repeat)


if __name__ == "__main__":
    main()
