"""Hadoop's FileSystem API, reached through a Spark session's JVM."""

import json
import os
from collections import Counter

from ligate_fs.adapter.spark_conf import spark_conf
from ligate_fs.counters import Traffic


def adapter_conf(class_path=(), **options):
    """spark_conf(), with further jars for a local driver."""
    return spark_conf(**options) | {"spark.driver.extraClassPath": os.pathsep.join(class_path)}


def hadoop_path(spark, url):
    return spark._jvm.org.apache.hadoop.fs.Path(url)


def file_system(spark, url):
    return hadoop_path(spark, url).getFileSystem(spark._jsc.hadoopConfiguration())


def adapter_traffic(spark, url):
    """What the connector under the driver's JVM has moved so far."""
    counts = json.loads(file_system(spark, url).traffic())
    return Traffic(**counts | {"requests": Counter(counts["requests"])})
