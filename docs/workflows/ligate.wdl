version 1.0

task LigateRun {
  input {
    # Strings, not Files: ligate reads the bucket in place, so the engine need copy nothing.
    String reads
    String reference
    String known_sites
    Int cpu = 8
  }

  command <<<
    mapfile -t urls < '~{write_lines([reads, reference, known_sites])}'
    exec ligate run -I "${urls[0]}" -R "${urls[1]}" --known-sites "${urls[2]}" \
      -ERC GVCF -O calls.g.vcf.gz --workers ~{cpu}
  >>>

  output {
    File gvcf = "calls.g.vcf.gz"
    File gvcf_index = "calls.g.vcf.gz.tbi"
  }

  runtime {
    docker: "ligate"
    cpu: cpu
    memory: "~{2 * cpu} GB"
  }
}
