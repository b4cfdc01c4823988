"""The writer on a standalone cluster, whose executors are other processes in other folders."""

import time

import pytest

import ligate_sink
from harness.sink import assert_index_agrees, text_of, vcf_header
from harness.spark import spark_session, standalone_cluster, wait_for_executors

SPECULATION = {
    "spark.speculation": "true",
    "spark.speculation.quantile": "0.5",
    "spark.speculation.multiplier": "1",
    "spark.speculation.efficiency.enabled": "false",
    "spark.speculation.task.duration.threshold": "1s",
}


@pytest.mark.slow
def test_a_straggler_loses_to_its_speculative_twin(tmp_path, monkeypatch):
    def straggle(batches):
        import pyarrow as pa
        from pyspark import TaskContext

        context = TaskContext.get()
        late = (context.partitionId(), context.attemptNumber()) == (3, 0)
        for batch in batches:
            yield batch.set_column(3, "alt", pa.array(["G" if late else "C"] * len(batch)))
        time.sleep(400 * late)

    monkeypatch.chdir(tmp_path)
    header = vcf_header(samples=())
    with standalone_cluster() as cluster, spark_session(cluster.url, SPECULATION) as spark:
        wait_for_executors(spark, 2)
        ligate_sink.register(spark)
        rows = spark.sql("select 'chr1' chrom, id + 1 pos, 'A' ref, 'C' alt from range(0, 40, 1, 4)")
        rows.mapInArrow(straggle, rows.schema).write.format("vcf").save("out.vcf.gz", header=header)
    assert text_of("out.vcf.gz") == header + "".join(f"chr1\t{at}\t.\tA\tC\t.\t.\t.\n" for at in range(1, 41))
    assert_index_agrees("out.vcf.gz")
