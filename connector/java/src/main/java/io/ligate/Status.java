package io.ligate;

import java.util.EnumSet;
import org.apache.hadoop.fs.BlockLocation;
import org.apache.hadoop.fs.EtagSource;
import org.apache.hadoop.fs.LocatedFileStatus;
import org.apache.hadoop.fs.Path;

/** A file or directory. Hadoop asks stores that lack POSIX permissions to call everything encrypted. */
final class Status extends LocatedFileStatus implements EtagSource {
  private static final long serialVersionUID = 1;
  private static final String[] NOWHERE = {"localhost"};

  private final String etag;

  Status(Path path, boolean directory, long length, long modified, String etag, long blockSize, String owner) {
    super(length, directory, 1, blockSize, modified, 0, null, owner, owner, null, path, EnumSet.of(AttrFlags.HAS_CRYPT),
        length == 0 ? new BlockLocation[0] : new BlockLocation[] {new BlockLocation(NOWHERE, NOWHERE, 0, length)});
    this.etag = etag;
  }

  @Override
  public String getEtag() {
    return etag;
  }
}
