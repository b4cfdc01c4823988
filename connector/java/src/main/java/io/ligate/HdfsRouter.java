package io.ligate;

import java.io.IOException;
import java.net.URI;
import java.util.Arrays;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.ContentSummary;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.FilterFileSystem;
import org.apache.hadoop.fs.LocatedFileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RemoteIterator;
import org.apache.hadoop.util.ReflectionUtils;
import org.apache.hadoop.util.StringUtils;

/** Serves hdfs://NAME/ from the bucket NAME if fs.ligate.hdfs.buckets lists it, and from real HDFS if not. */
public class HdfsRouter extends FilterFileSystem {
  private static final String REAL_HDFS = "org.apache.hadoop.hdfs.DistributedFileSystem";

  @Override
  public void initialize(URI uri, Configuration conf) throws IOException {
    String[] buckets = StringUtils.getTrimmedStrings(Settings.of(conf).get("fs.ligate.hdfs.buckets"));
    String host = String.valueOf(uri.getAuthority()).replaceFirst(":\\d+$", "");
    try {
      Class<?> kind = Arrays.asList(buckets).contains(host) ? LigateFileSystem.class : conf.getClassByName(REAL_HDFS);
      fs = (FileSystem) ReflectionUtils.newInstance(kind, conf);
    } catch (ClassNotFoundException missing) {
      throw new IOException(host + " is not in fs.ligate.hdfs.buckets, and there is no HDFS client to serve it", missing);
    }
    fs.initialize(uri, conf);
    super.initialize(uri, conf);
  }

  // FilterFileSystem forwards everything but the calls below.

  @Override
  public String getScheme() {
    return "hdfs";
  }

  @Override
  public String getCanonicalServiceName() {
    return fs.getCanonicalServiceName();
  }

  @Override
  public boolean hasPathCapability(Path path, String capability) throws IOException {
    return fs.hasPathCapability(path, capability);
  }

  @Override
  public ContentSummary getContentSummary(Path path) throws IOException {
    return fs.getContentSummary(path);
  }

  @Override
  public RemoteIterator<LocatedFileStatus> listFiles(Path path, boolean recursive) throws IOException {
    return fs.listFiles(path, recursive);
  }
}
