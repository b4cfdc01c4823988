process LIGATE_RUN {
    container 'ligate'
    cpus 8
    memory '16 GB'

    input:
    tuple val(sample), path(reads), path(reads_index)
    tuple path(reference), path(reference_index)
    tuple path(known_sites), path(known_sites_index)

    output:
    tuple val(sample), path('calls.g.vcf.gz'), path('calls.g.vcf.gz.tbi')

    script:
    """
    ligate run -I ${reads} -R ${reference} --known-sites ${known_sites} \\
        -ERC GVCF -O calls.g.vcf.gz --workers ${task.cpus}
    """
}
