import htsjdk.samtools.SBIIndex;
import htsjdk.samtools.SamReader;
import htsjdk.samtools.SamReaderFactory;
import htsjdk.samtools.ValidationStringency;
import htsjdk.variant.vcf.VCFFileReader;
import java.nio.file.Files;
import java.nio.file.Path;

/** For each line "path [contig first last]" of a file, prints how many records htsjdk finds there. */
public class Referee {
    public static void main(String[] arguments) throws Exception {
        for (String line : Files.readAllLines(Path.of(arguments[0]))) {
            String[] words = line.split("\t");
            System.out.println(count(Path.of(words[0]), words));
        }
    }

    static long count(Path path, String[] words) throws Exception {
        boolean whole = words.length == 1;
        int first = whole ? 0 : Integer.parseInt(words[2]), last = whole ? 0 : Integer.parseInt(words[3]);
        if (words[0].endsWith(".sbi")) {
            return SBIIndex.load(path).getHeader().getTotalNumberOfRecords();
        }
        if (words[0].endsWith(".bam")) {
            SamReaderFactory factory = SamReaderFactory.makeDefault().validationStringency(ValidationStringency.SILENT);
            try (SamReader reader = factory.open(path)) {
                return (whole ? reader.iterator() : reader.queryOverlapping(words[1], first, last)).stream().count();
            }
        }
        try (VCFFileReader reader = new VCFFileReader(path, !whole)) {
            return (whole ? reader.iterator() : reader.query(words[1], first, last)).stream().count();
        }
    }
}
