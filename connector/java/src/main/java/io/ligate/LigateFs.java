package io.ligate;

import java.io.IOException;
import java.net.URI;
import java.net.URISyntaxException;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.DelegateToFileSystem;
import org.apache.hadoop.fs.Options;
import org.apache.hadoop.fs.Path;

/** The same bucket for FileContext, Hadoop's other API, which YARN and Spark's streaming checkpoints use. */
public class LigateFs extends DelegateToFileSystem {
  public LigateFs(URI uri, Configuration conf) throws IOException, URISyntaxException {
    super(uri, new LigateFileSystem(), conf, uri.getScheme(), false);
  }

  /** The default would delete the old file first. */
  @Override
  public void renameInternal(Path source, Path destination, boolean overwrite) throws IOException {
    ((LigateFileSystem) fsImpl).rename(source, destination, overwrite ? Options.Rename.OVERWRITE : Options.Rename.NONE);
  }
}
