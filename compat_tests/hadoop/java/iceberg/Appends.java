import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.DataFiles;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Table;
import org.apache.iceberg.hadoop.HadoopTables;
import org.apache.iceberg.types.Types;

/** Appends to an Iceberg Hadoop table, which commits by renaming onto the next version's name. Each line of input is a step. */
public class Appends {
  public static void main(String[] arguments) throws Exception {
    HadoopTables tables = new HadoopTables(new Configuration());
    String url = arguments[0];
    for (java.util.Scanner steps = new java.util.Scanner(System.in); steps.hasNextLine(); ) {
      String step = steps.nextLine();
      if (step.equals("create")) {
        Table table = tables.create(new Schema(Types.NestedField.required(1, "id", Types.IntegerType.get())), url);
        table.updateProperties().set("commit.retry.num-retries", "50").set("commit.retry.min-wait-ms", "5").commit();
      } else if (step.equals("list")) {
        for (FileScanTask task : tables.load(url).newScan().planFiles()) {
          System.out.print(task.file().location() + " ");
        }
      } else {
        tables.load(url).newFastAppend().appendFile(DataFiles.builder(PartitionSpec.unpartitioned())
            .withPath(step).withFileSizeInBytes(1).withRecordCount(1).build()).commit();
      }
      System.out.println("done");
    }
    System.exit(0);
  }
}
