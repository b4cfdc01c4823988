"""A Spark cluster whose workers are hosts of their own: each has its own network and its own disk. It needs root.

All of it lies in network namespaces made here, which have no way out.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from harness.spark import spark_home

HEAD = "10.77.0.1"
MASTER = f"spark://{HEAD}:7077"
_INSIDE = "LIGATE_TEST_HEAD"


def become_head():
    """Starts this program again in a network of its own."""
    if _INSIDE not in os.environ:
        os.execvpe("unshare", ["unshare", "--net", *sys.orig_argv], os.environ | {_INSIDE: "1"})
    _shell(
        f"ip link set lo up; ip link add switch type bridge; ip addr add {HEAD}/24 dev switch; ip link set switch up"
    )


@contextlib.contextmanager
def cluster_of_hosts(workers, store_port, hidden):
    """Each host finds the store at its own loopback address, and sees none of the `hidden` folders."""
    with contextlib.ExitStack() as stack:
        logs = Path(stack.enter_context(tempfile.TemporaryDirectory()))

        def start(name, address, script, *namespaces):
            environment = {"SPARK_LOCAL_IP": address, "SPARK_HOME": str(spark_home()), "SPARK_SCALA_VERSION": "2.13"}
            process = subprocess.Popen(
                [*namespaces, "bash", "-ec", script],
                env=os.environ | environment,
                stdin=subprocess.PIPE,
                stdout=stack.enter_context((logs / name).open("w")),
                stderr=subprocess.STDOUT,
                cwd="/",
            )
            stack.callback(_end, process)
            return process

        def daemon(kind, address):
            java = f"java -Xmx256m -Dspark.master.rest.enabled=false -cp '{spark_home()}/jars/*'"
            return f"exec {java} org.apache.spark.deploy.{kind} --host {address} --webui-port 0"

        def relay(listening, target):
            listen = f"TCP-LISTEN:{store_port},bind={listening},fork,backlog=512"
            return f"socat -b 1048576 {listen} TCP:{target}:{store_port} &"

        start("master", HEAD, f"{relay(HEAD, '127.0.0.1')} {daemon('master.Master', HEAD)} --port 7077")
        for number in range(workers):
            address = f"10.77.0.{number + 2}"
            script = f"""read; ip link set lo up; ip addr add {address}/24 dev host; ip link set host up
                for folder in {" ".join(map(str, hidden))} /tmp; do mount -t tmpfs none "$folder"; done
                export TMPDIR=/tmp LIGATE_CACHE_DIR=/tmp/kernels
                {relay("127.0.0.1", HEAD)}
                {daemon("worker.Worker", address)} --cores 1 --memory 2g --work-dir /tmp/work {MASTER}"""
            host = start(address, address, script, "unshare", "--net", "--mount")
            while Path(f"/proc/{host.pid}/ns/net").readlink() == Path("/proc/self/ns/net").readlink():
                time.sleep(0.01)
            _shell(f"ip link add to{number} type veth peer name host netns {host.pid}")
            _shell(f"ip link set to{number} master switch up")
            host.stdin.write(b"\n")
            host.stdin.flush()
        yield


def _shell(script):
    subprocess.run(["bash", "-ec", script], check=True)


def _end(process):
    for each in [*psutil.Process(process.pid).children(recursive=True), process]:
        with contextlib.suppress(psutil.NoSuchProcess):
            each.kill()
    process.wait()
