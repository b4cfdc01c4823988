import pysam

from ligate.simulation import simulate, simulate_family


def test_reads_carry_the_true_variants_at_their_alignments(tmp_path):
    sample = simulate(tmp_path, length=30_000, depth=40, read_length=101, seed=3)
    with pysam.AlignmentFile(sample.reads) as bam, pysam.FastaFile(str(sample.reference)) as fasta:
        reads = list(bam.fetch())
        assert len(reads) == sample.read_count == 2 * len({read.query_name for read in reads})
        genome = {name: fasta.fetch(name) for name in sample.contigs}
        pairs = [(read, *pair) for read in reads[::10] for pair in read.get_aligned_pairs(matches_only=True)]
        wrong = sum(read.query_sequence[base] != genome[read.reference_name][at] for read, base, at in pairs)
        assert 0.002 < wrong / len(pairs) < 0.02
        fragments = {(read.reference_id, read.reference_start, read.template_length) for read in reads}
        assert 0.06 < 1 - len(fragments) / len(reads) < 0.11

        variants = list(pysam.VariantFile(str(sample.truth), "r"))
        assert any(len(variant.ref) != len(variant.alts[0]) for variant in variants)
        for variant in variants:
            assert genome[variant.contig][variant.start : variant.stop] == variant.ref
            (column,) = (
                [(read.alignment.query_sequence[read.query_position], read.indel) for read in found.pileups]
                for found in bam.pileup(variant.contig, variant.start, variant.start + 1, truncate=True)
            )
            share = column.count((variant.alts[0][0], len(variant.alts[0]) - len(variant.ref))) / len(column)
            assert abs(share - sum(variant.samples[0]["GT"]) / 2) < 0.3


def test_the_seed_decides_the_files(tmp_path):
    one, two, other = (simulate(tmp_path / str(at), length=5000, seed=seed) for at, seed in enumerate([1, 1, 2]))
    assert one.reads.read_bytes() == two.reads.read_bytes() != other.reads.read_bytes()


def test_a_child_inherits_from_both_parents_and_fastq_holds_the_reads(tmp_path):
    family = simulate_family(tmp_path, length=40_000, depth=2)
    assert [sample.name for sample in family] == ["mother", "father", "child1"]
    mother, father, child = (
        {(site.contig, site.pos): site.samples[sample.name]["GT"] for site in pysam.VariantFile(str(sample.truth))}
        for sample in family
    )
    assert mother != child != father
    for site in {*mother, *father, *child}:
        maternal, paternal = child.get(site, (0, 0))
        assert maternal in mother.get(site, (0, 0)) and paternal in father.get(site, (0, 0))

    first, second = (list(pysam.FastxFile(str(file))) for file in family[2].write_fastq())
    assert [read.name for read in first] == [read.name for read in second]
    sequenced = [(read.query_name, read.get_forward_sequence()) for read in pysam.AlignmentFile(family[2].reads)]
    assert sorted((read.name, read.sequence) for read in first + second) == sorted(sequenced)
