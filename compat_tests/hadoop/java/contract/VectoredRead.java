import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.contract.*;

@org.junit.jupiter.params.ParameterizedClass
@org.junit.jupiter.params.provider.MethodSource("params")
public class VectoredRead extends AbstractContractVectoredReadTest {
  public VectoredRead(String bufferType) { super(bufferType); }

  protected AbstractFSContract createContract(Configuration conf) { return new Bucket(conf); }
}
