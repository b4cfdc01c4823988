#!/bin/bash
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=2G
#SBATCH --requeue

# sbatch ligate.sbatch READS REFERENCE KNOWN_SITES OUTPUT
# With exec, Slurm's SIGTERM reaches ligate, and a requeued job goes on from the finished shards.
exec ligate run -I "$1" -R "$2" --known-sites "$3" -ERC GVCF -O "$4"
