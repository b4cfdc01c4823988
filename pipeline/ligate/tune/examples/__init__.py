"""Two examples. Their data is made up, from a seed, when they are asked for."""

import random
import shutil
import subprocess
from pathlib import Path

from ligate_fs.errors import InputError, LigateError

_PIPELINES = Path(__file__).parent
_COMPLEMENT = str.maketrans("ACGT", "TGCA")
_READS = 50_000
_GENOME = 20_000
# Real names on made-up genomes, most abundant first.
_LINEAGES = [
    f"Bacteria;{lineage}"
    for lineage in (
        "Bacteroidota;Bacteroidaceae;Bacteroides fragilis",
        "Bacillota;Oscillospiraceae;Faecalibacterium prausnitzii",
        "Bacteroidota;Prevotellaceae;Prevotella melaninogenica",
        "Pseudomonadota;Enterobacteriaceae;Escherichia coli",
        "Bacillota;Lachnospiraceae;Roseburia intestinalis",
        "Bacteroidota;Bacteroidaceae;Bacteroides ovatus",
        "Actinomycetota;Bifidobacteriaceae;Bifidobacterium longum",
        "Verrucomicrobiota;Akkermansiaceae;Akkermansia muciniphila",
        "Bacillota;Lachnospiraceae;Blautia obeum",
        "Bacillota;Lactobacillaceae;Lactobacillus gasseri",
        "Pseudomonadota;Enterobacteriaceae;Klebsiella pneumoniae",
        "Bacillota;Oscillospiraceae;Ruminococcus bromii",
        "Actinomycetota;Bifidobacteriaceae;Bifidobacterium breve",
        "Pseudomonadota;Enterobacteriaceae;Salmonella enterica",
        "Bacillota;Enterococcaceae;Enterococcus faecalis",
    )
] + ["Archaea;Methanobacteriota;Methanobacteriaceae;Methanobrevibacter smithii"]


def make(name: str, folder: str) -> tuple[str, int]:
    """Returns the pipeline file and a good sample size. An example that is there already is left as it is."""
    home = Path(folder)
    file = home / "pipeline.toml"
    if not file.exists():
        if home.exists() and any(home.iterdir()):
            raise InputError(f"{folder} is not empty: name a new folder for the example")
        if name == "metagenomics" and (
            missing := [t for t in ("seqkit", "blastn", "makeblastdb") if not shutil.which(t)]
        ):
            raise LigateError(f"this example needs {' and '.join(missing)}; on Debian: apt install seqkit ncbi-blast+")
        home.mkdir(parents=True, exist_ok=True)
        try:
            (_germline if name == "germline" else _metagenomics)(home)
            shutil.copyfile(_PIPELINES / f"{name}.toml", file)
        except BaseException:
            shutil.rmtree(home)
            raise
    return str(file), 10 if name == "germline" else 2000


def _germline(home: Path) -> None:
    from ligate.simulation import simulate

    simulate(home, length=500_000, depth=10)  # shallow, so that the threshold has a trade-off to show


def _metagenomics(home: Path) -> None:
    rng = random.Random(1)
    genomes = ["".join(rng.choices("ACGT", k=_GENOME)) for _ in _LINEAGES]
    (home / "refs").mkdir()
    (home / "genomes.fasta").write_text(
        "".join(f">taxon{number} {_LINEAGES[number]}\n{bases}\n" for number, bases in enumerate(genomes))
    )
    made = subprocess.run(
        ["makeblastdb", "-in", "genomes.fasta", "-dbtype", "nucl", "-out", "refs/genomes"],
        cwd=home,
        capture_output=True,
        text=True,
    )
    if made.returncode:
        raise LigateError(f"makeblastdb failed: {made.stderr.strip()}")
    # The strains in the sample differ from their references, some more than others; one in the mix has none.
    strains = [*genomes, "".join(rng.choices("ACGT", k=_GENOME))]
    distances = [rng.uniform(0.005, 0.09) for _ in strains]
    weights = [0.75**rank for rank in range(len(genomes))] + [0.3]
    with (home / "reads.fasta").open("w") as reads:
        for number, strain in enumerate(rng.choices(range(len(strains)), weights, k=_READS)):
            length = int(rng.triangular(40, 320, 160))
            start = rng.randrange(_GENOME - length)
            bases = list(strains[strain][start : start + length])
            for at in rng.sample(range(length), round(length * distances[strain] * rng.uniform(0.3, 1.7))):
                bases[at] = rng.choice("ACGT")
            text = "".join(bases)
            reads.write(f">read{number}\n{text if rng.random() < 0.5 else text[::-1].translate(_COMPLEMENT)}\n")
