"""The GATK steps of two standard workflows, scattered and gathered, with the arguments that each passes by default.

`run(tool, *arguments)` is either GATK or `ligate gatk`, and works in `folder`.
"""

import itertools

import pysam

from harness.commands import tool


def prepare(sample, folder, targets, scatter=2):
    """What the workflows have before their first GATK step. `targets` are (contig, start, end), from 1."""
    folder.mkdir(parents=True, exist_ok=True)
    tool("samtools", "collate", "--no-PG", "-o", folder / "grouped.bam", sample.reads)  # as an aligner leaves them
    dictionary = sample.reference.with_suffix(".dict").read_text()
    # As in an exome, the targets are dealt out in turn, so the shards of the VCF interleave.
    pieces = [
        (contig, low, high - 1)
        for contig, start, end in targets
        for low, high in itertools.pairwise([*range(start, end, (end - start) // (2 * scatter) + 1), end + 1])
    ]
    for number in range(scatter):
        own = pieces[number::scatter]
        rows = "".join(f"{contig}\t{start}\t{end}\t+\t.\n" for contig, start, end in own)
        (folder / f"calling{number}.interval_list").write_text(dictionary + rows)
    with pysam.AlignmentFile(sample.reads) as reads:
        used = [row.contig for row in reads.get_index_statistics() if row.total]
        lengths = dict(zip(reads.references, reads.lengths))
    size = -(-len(used) // scatter)
    groups = [used[at : at + size] for at in range(0, len(used), size)]
    for number, group in enumerate(groups):
        rows = (f"{contig}\t{start - 1}\t{end}\n" for contig, start, end in targets if contig in group)
        (folder / f"group{number}.bed").write_text("".join(rows))
    return [[f"{contig}:1+" for contig in group if lengths[contig]] for group in groups]


def _each(flag, values):
    return [word for value in values for word in (flag, value)]


def warp(run, folder, sample, inputs, groups, scatter=2):
    """Broad's whole-genome pipeline, from the aligner's output to a reblocked gVCF."""
    reference = ["-R", sample.reference]
    run(
        *("MarkDuplicates", f"INPUT={inputs / 'grouped.bam'}", "OUTPUT=marked.bam", "METRICS_FILE=metrics.txt"),
        *("VALIDATION_STRINGENCY=SILENT", "OPTICAL_DUPLICATE_PIXEL_DISTANCE=2500", "ASSUME_SORT_ORDER=queryname"),
        *("CLEAR_DT=false", "ADD_PG_TAG_TO_READS=false"),
    )
    indexed = ["CREATE_INDEX=true", "CREATE_MD5_FILE=true"]
    run(
        "SortSam",
        "INPUT=marked.bam",
        "OUTPUT=sorted.bam",
        "SORT_ORDER=coordinate",
        *indexed,
        "MAX_RECORDS_IN_RAM=300000",
    )
    reads = [*reference, "-I", "sorted.bam", "--use-original-qualities"]
    for number, group in enumerate(groups):
        run("BaseRecalibrator", *reads, "-O", f"{number}.csv", "-known-sites", sample.known, *_each("-L", group))
    run("GatherBQSRReports", *_each("-I", (f"{number}.csv" for number in range(len(groups)))), "-O", "recal.table")
    binned = _each("--static-quantized-quals", (10, 20, 30))
    for number, group in enumerate([*groups, ["unmapped"]]):
        stated = ["--create-output-bam-md5", "--add-output-sam-program-record"]
        run("ApplyBQSR", *stated, *reads, "-O", f"{number}.bam", "-bqsr", "recal.table", *binned, *_each("-L", group))
    run("GatherBamFiles", *(f"INPUT={number}.bam" for number in range(len(groups) + 1)), "OUTPUT=final.bam", *indexed)
    for number in range(scatter):
        run(
            *("HaplotypeCaller", *reference, "-I", "final.bam", "-L", inputs / f"calling{number}.interval_list"),
            *("-O", f"{number}.g.vcf.gz", "-contamination", 0, "-ERC", "GVCF", *_each("-GQB", range(10, 100, 10))),
            *_each("-G", ("StandardAnnotation", "StandardHCAnnotation", "AS_StandardAnnotation")),
        )
    run("MergeVcfs", *(f"INPUT={number}.g.vcf.gz" for number in range(scatter)), "OUTPUT=final.g.vcf.gz")
    run(
        *("ReblockGVCF", *reference, "-V", "final.g.vcf.gz", "-do-qual-approx", "--floor-blocks"),
        *(*_each("-GQB", (20, 30, 40)), "-O", "reblocked.g.vcf.gz"),
    )


def sarek(run, folder, sample, inputs, groups, scatter=2):
    """nf-core/sarek, from sorted reads to a VCF. As there, samtools makes, merges and indexes the CRAMs."""

    def samtools(*words):
        tool("samtools", *(folder / word if str(word).endswith(("bam", "cram")) else word for word in words))

    common = ["--reference", sample.reference, "--tmp-dir", "."]
    run(
        *("MarkDuplicates", "--INPUT", sample.reads, "--OUTPUT", "marked.bam", "--METRICS_FILE", "metrics.txt"),
        *("--TMP_DIR", ".", "--REFERENCE_SEQUENCE", sample.reference),
        *("--REMOVE_DUPLICATES", "false", "--VALIDATION_STRINGENCY", "LENIENT"),
    )
    samtools("view", "-Ch", "-O", "cram,version=3.0", "-T", sample.reference, "-o", "marked.cram", "marked.bam")
    samtools("index", "marked.cram")
    shards = [(number, ["--intervals", inputs / f"group{number}.bed"]) for number in range(len(groups))]
    for number, where in shards:
        sites = ["--known-sites", sample.known]
        run("BaseRecalibrator", "--input", "marked.cram", "--output", f"{number}.table", *common, *where, *sites)
    tables = _each("--input", (f"{number}.table" for number, _ in shards))
    run("GatherBQSRReports", *tables, "--output", "recal.table", "--tmp-dir", ".")
    for number, where in shards:
        table = ["--bqsr-recal-file", "recal.table"]
        run("ApplyBQSR", "--input", "marked.cram", "--output", f"{number}.cram", *common, *table, *where)
    merging = ["-O", "cram,version=3.0", "--reference", sample.reference, "-c", "-p", "-o", "final.cram"]
    samtools("merge", *merging, *(f"{number}.cram" for number, _ in shards))
    samtools("index", "final.cram")
    for number in range(scatter):
        run(
            *("HaplotypeCaller", "--input", "final.cram", "--output", f"{number}.vcf.gz", *common),
            *("--native-pair-hmm-threads", 1, "--dbsnp", sample.known, "--pcr-indel-model", "CONSERVATIVE"),
            *("--intervals", inputs / f"calling{number}.interval_list"),
        )
    run(
        *(
            "MergeVcfs",
            *_each("--INPUT", (f"{number}.vcf.gz" for number in range(scatter))),
            "--OUTPUT",
            "final.vcf.gz",
        ),
        *("--SEQUENCE_DICTIONARY", sample.reference.with_suffix(".dict"), "--TMP_DIR", "."),
    )
