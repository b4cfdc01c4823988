import htsjdk.samtools.SAMRecord;
import htsjdk.variant.variantcontext.VariantContext;
import java.io.IOException;
import org.apache.hadoop.conf.Configuration;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.disq_bio.disq.*;
import org.disq_bio.disq.impl.file.HadoopFileSystemWrapper;
import org.disq_bio.disq.impl.file.Merger;

/** Unmodified Disq, called from Python. */
public class DisqJobs {
  /** Reads in splits and writes one indexed file, with empty partitions first, in the middle and last. */
  public static int copyReads(JavaSparkContext spark, String from, String to, int splitSize) throws IOException {
    HtsjdkReadsRddStorage storage = HtsjdkReadsRddStorage.makeDefault(spark).splitSize(splitSize);
    HtsjdkReadsRdd input = storage.read(from);
    JavaRDD<SAMRecord> reads = withEmptyPartitions(spark, input.getReads());
    storage.write(new HtsjdkReadsRdd(input.getHeader(), reads), to, BaiWriteOption.ENABLE, SbiWriteOption.ENABLE);
    return reads.getNumPartitions();
  }

  public static int copyVariants(JavaSparkContext spark, String from, String to, int splitSize) throws IOException {
    HtsjdkVariantsRddStorage storage = HtsjdkVariantsRddStorage.makeDefault(spark).splitSize(splitSize);
    HtsjdkVariantsRdd input = storage.read(from);
    JavaRDD<VariantContext> variants = withEmptyPartitions(spark, input.getVariants());
    storage.write(new HtsjdkVariantsRdd(input.getHeader(), variants), to, TabixIndexWriteOption.ENABLE);
    return variants.getNumPartitions();
  }

  private static <T> JavaRDD<T> withEmptyPartitions(JavaSparkContext spark, JavaRDD<T> records) {
    JavaRDD<T> empty = spark.parallelize(new java.util.ArrayList<T>(), 1);
    return empty.union(partitions(records, 0, 1)).union(empty).union(partitions(records, 1, 1 << 30)).union(empty);
  }

  private static <T> JavaRDD<T> partitions(JavaRDD<T> records, int first, int end) {
    return records.mapPartitionsWithIndex(
        (number, part) -> first <= number && number < end ? part : java.util.Collections.<T>emptyIterator(), true);
  }

  /** What Disq's driver does once its tasks have ended, indexes aside. */
  public static void merge(Configuration conf, String parts, String output) throws IOException {
    HadoopFileSystemWrapper files = new HadoopFileSystemWrapper();
    new Merger(files).mergeParts(conf, parts, output);
    files.delete(conf, parts);
  }
}
