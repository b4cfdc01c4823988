import com.intel.gkl.pairhmm.IntelPairHmm;
import com.intel.gkl.smithwaterman.IntelSmithWaterman;
import java.io.*;
import java.lang.management.ManagementFactory;
import java.util.*;
import org.broadinstitute.gatk.nativebindings.pairhmm.*;
import org.broadinstitute.gatk.nativebindings.smithwaterman.*;

/** Runs Intel GKL on the work that caller_kernels.py wrote. Prints the best CPU seconds, and writes the results. */
public class GklTiming {
    record Region(ReadDataHolder[] reads, HaplotypeDataHolder[] haplotypes, double[] likelihoods) {}

    public static void main(String[] args) throws IOException {
        var in = new DataInputStream(new BufferedInputStream(new FileInputStream(args[0])));
        int rounds = Integer.parseInt(args[3]);
        var regions = new Region[in.readInt()];
        Arrays.setAll(regions, n -> region(in));
        var hmm = new IntelPairHmm();
        var aligner = new IntelSmithWaterman();
        if (!hmm.load(null) || !aligner.load(null)) throw new IOException("GKL does not load");
        var settings = new PairHMMNativeArguments();
        settings.maxNumberOfThreads = 1;
        hmm.initialize(settings);
        time(rounds, () -> {
            for (var region : regions) hmm.computeLikelihoods(region.reads, region.haplotypes, region.likelihoods);
        });
        try (var out = new DataOutputStream(new BufferedOutputStream(new FileOutputStream(args[1])))) {
            for (var region : regions) for (double value : region.likelihoods) out.writeDouble(value);
        }

        try (var out = new PrintWriter(args[2])) {
            for (int kind = 0; kind < 2; kind++) {
                var scoring = new SWParameters(in.readInt(), in.readInt(), in.readInt(), in.readInt());
                var pairs = new byte[in.readInt()][][];
                Arrays.setAll(pairs, n -> new byte[][] {bytes(in), bytes(in)});
                var found = new SWNativeAlignerResult[pairs.length];
                time(rounds, () -> Arrays.setAll(
                        found, n -> aligner.align(pairs[n][0], pairs[n][1], scoring, SWOverhangStrategy.SOFTCLIP)));
                for (var each : found) out.println(each.alignment_offset + " " + each.cigar);
            }
        }
    }

    static void time(int rounds, Runnable work) {
        var clock = ManagementFactory.getThreadMXBean();
        long best = Long.MAX_VALUE;
        for (int round = 0; round < rounds; round++) {
            long began = clock.getCurrentThreadCpuTime();
            work.run();
            best = Math.min(best, clock.getCurrentThreadCpuTime() - began);
        }
        System.out.println(best / 1e9);
    }

    static Region region(DataInputStream in) {
        var reads = new ReadDataHolder[count(in)];
        for (int n = 0; n < reads.length; n++) {
            var read = reads[n] = new ReadDataHolder();
            read.readBases = bytes(in);
            read.readQuals = bytes(in);
            read.insertionGOP = bytes(in);
            read.deletionGOP = bytes(in);
            read.overallGCP = new byte[read.readBases.length];
            Arrays.fill(read.overallGCP, (byte) 10);
        }
        var haplotypes = new HaplotypeDataHolder[count(in)];
        for (int n = 0; n < haplotypes.length; n++) {
            haplotypes[n] = new HaplotypeDataHolder();
            haplotypes[n].haplotypeBases = bytes(in);
        }
        return new Region(reads, haplotypes, new double[reads.length * haplotypes.length]);
    }

    static int count(DataInputStream in) {
        try {
            return in.readInt();
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    static byte[] bytes(DataInputStream in) {
        try {
            return in.readNBytes(in.readInt());
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
