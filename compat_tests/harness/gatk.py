"""Real GATK, the reference implementation: from Maven, or the launcher that LIGATE_GATK names."""

import functools
import os
import shlex
import subprocess

from harness.java import jars
from harness.spark import QUICK_JVM

# What GATK's launcher and the manifest of its jar give the JVM.
_OPENED = [
    "java.lang",
    "java.lang.invoke",
    "java.io",
    "java.net",
    "java.nio",
    "java.util",
    "java.util.concurrent",
    "sun.nio.ch",
]
_JVM_OPTIONS = [
    "-Dsamjdk.use_async_io_read_samtools=false",
    "-Dsamjdk.use_async_io_write_samtools=true",
    "-Dsamjdk.use_async_io_write_tribble=false",
    "-Dsamjdk.compression_level=2",
    *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED),
]
# GATK sets up a Google client as it starts, which would ask a metadata server who it is.
_OFFLINE = {
    "NO_GCE_CHECK": "true",
    "GOOGLE_CLOUD_PROJECT": "none",
    "GCE_METADATA_HOST": "127.0.0.1:9",
    "GCE_METADATA_IP": "127.0.0.1:9",
    "SPARK_LOCAL_IP": "127.0.0.1",
}


@functools.cache
def _launcher():
    if given := os.environ.get("LIGATE_GATK"):
        return shlex.split(given)
    return ["java", *_JVM_OPTIONS, "-cp", os.pathsep.join(jars("gatk")), "org.broadinstitute.hellbender.Main"]


def gatk_command(tool, *arguments):
    """A command line with the JVM's usual settings, as benchmarks need. Skips the test if there is no GATK."""
    return ["env", *(f"{name}={value}" for name, value in _OFFLINE.items()), *_launcher(), tool, *map(str, arguments)]


def gatk(tool, *arguments, java_options=(), environ=None, check=True, **options):
    """Runs a tool in a JVM that is tuned for small inputs."""
    environ = os.environ | (environ or {}) | {"JAVA_TOOL_OPTIONS": " ".join([QUICK_JVM, *java_options])}
    result = subprocess.run(gatk_command(tool, *arguments), env=environ, capture_output=True, text=True, **options)
    assert check is None or (result.returncode == 0) == check, result.stderr[-6000:]
    return result
