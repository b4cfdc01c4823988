import java.net.URI;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileContext;
import org.apache.hadoop.fs.contract.AbstractBondedFSContract;

/** The bucket at the URL in the system property "bucket". */
public class Bucket extends AbstractBondedFSContract {
  Bucket(Configuration conf) {
    super(conf);
    conf.set("fs.contract.test.fs." + getScheme(), System.getProperty("bucket"));
  }

  static FileContext fileContext() throws Exception {
    Configuration conf = new Configuration();
    conf.addResource("contract-test-options.xml");
    return FileContext.getFileContext(URI.create(System.getProperty("bucket")), conf);
  }

  @Override
  public String getScheme() {
    return System.getProperty("bucket").split(":")[0];
  }
}
