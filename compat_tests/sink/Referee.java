import htsjdk.samtools.CSIIndex;
import htsjdk.samtools.Chunk;
import htsjdk.samtools.SBIIndex;
import htsjdk.samtools.SamReader;
import htsjdk.samtools.SamReaderFactory;
import htsjdk.samtools.ValidationStringency;
import htsjdk.samtools.util.BlockCompressedInputStream;
import htsjdk.samtools.util.Interval;
import htsjdk.variant.vcf.VCFCodec;
import htsjdk.variant.vcf.VCFFileReader;
import htsjdk.variant.vcf.VCFHeader;
import htsjdk.variant.vcf.VCFHeaderVersion;
import java.nio.file.Files;
import java.nio.file.Path;

/** For each line "path [contig first last]" of a file, prints how many records htsjdk finds there.
 * It is -1 if htsjdk refuses the file. Reads are also saved as SAM. A CRAM's reference is ref.fa beside it. */
public class Referee {
    public static void main(String[] arguments) throws Exception {
        for (String line : Files.readAllLines(Path.of(arguments[0]))) {
            String[] words = line.split("\t");
            try {
                System.out.println(count(Path.of(words[0]), words));
            } catch (RuntimeException refusal) {
                System.out.println(-1);
            }
        }
    }

    static long count(Path path, String[] words) throws Exception {
        boolean whole = words.length == 1;
        int first = whole ? 0 : Integer.parseInt(words[2]), last = whole ? 0 : Integer.parseInt(words[3]);
        if (words[0].endsWith(".sbi")) {
            return SBIIndex.load(path).getHeader().getTotalNumberOfRecords();
        }
        if (words[0].endsWith(".bam") || words[0].endsWith(".cram")) {
            SamReaderFactory factory = SamReaderFactory.makeDefault().validationStringency(ValidationStringency.SILENT);
            if (words[0].endsWith(".cram")) {
                factory.referenceSequence(path.resolveSibling("ref.fa"));
            }
            try (SamReader reader = factory.open(path)) {
                var reads = whole ? reader.iterator() : reader.queryOverlapping(words[1], first, last);
                var lines = reads.stream().map(read -> read.getSAMString().strip()).toList();
                if (whole) {
                    Files.write(Path.of(path + ".sam"), lines);
                }
                return lines.size();
            }
        }
        Path csi = Path.of(path + ".csi");
        try (VCFFileReader reader = new VCFFileReader(path, !whole && !Files.exists(csi))) {
            if (!whole && Files.exists(csi)) {
                return countByCsi(path, csi, reader.getHeader(), new Interval(words[1], first, last));
            }
            var records = whole ? reader.iterator() : reader.query(words[1], first, last);
            return records.stream().filter(record -> record.getGenotypes().toString() != null).count();
        }
    }

    /** htsjdk's VCF reader takes no csi, so its csi reader is asked where to look. The file has one contig. */
    static long countByCsi(Path path, Path csi, VCFHeader header, Interval region) throws Exception {
        VCFCodec codec = new VCFCodec();
        codec.setVCFHeader(header, VCFHeaderVersion.VCF4_2);
        long count = 0;
        try (CSIIndex index = new CSIIndex(csi, header.getSequenceDictionary());
                BlockCompressedInputStream in = new BlockCompressedInputStream(path.toFile())) {
            for (Chunk chunk : index.getSpanOverlapping(0, region.getStart(), region.getEnd()).getChunks()) {
                for (in.seek(chunk.getChunkStart()); in.getFilePointer() < chunk.getChunkEnd(); ) {
                    count += codec.decode(in.readLine()).overlaps(region) ? 1 : 0;
                }
            }
        }
        return count;
    }
}
