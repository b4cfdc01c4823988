import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.contract.*;

public class VectoredRead extends AbstractContractVectoredReadTest {
  protected AbstractFSContract createContract(Configuration conf) { return new Bucket(conf); }
}
