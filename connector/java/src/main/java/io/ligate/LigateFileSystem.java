package io.ligate;

import java.io.IOException;
import java.net.URI;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.EnumSet;
import java.util.List;
import java.util.Map;
import java.util.NoSuchElementException;
import java.util.concurrent.CompletableFuture;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.ContentSummary;
import org.apache.hadoop.fs.CreateFlag;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.LocatedFileStatus;
import org.apache.hadoop.fs.Options;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RemoteIterator;
import org.apache.hadoop.fs.impl.OpenFileParameters;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.util.LambdaUtils;
import org.apache.hadoop.util.Progressable;

/** A bucket as a Hadoop FileSystem. Each call goes to the method of the same name in ligate_fs/adapter/mount.py. */
public class LigateFileSystem extends FileSystem {
  private URI uri;
  private Map<String, String> settings;
  private String user;
  private volatile Path workingDirectory;
  private long blockSize;
  private volatile Remote mount;

  @Override
  public void initialize(URI name, Configuration conf) throws IOException {
    super.initialize(name, conf);
    setConf(conf);
    uri = name.getAuthority() == null ? name : URI.create(name.getScheme() + "://" + name.getRawAuthority());
    settings = Settings.of(conf);
    mount();
    user = UserGroupInformation.getCurrentUser().getShortUserName();
    workingDirectory = new Path(uri.getScheme(), uri.getAuthority(), "/user/" + user);
  }

  /** If the child has died, its calls and streams have failed, and the next call starts another. */
  private synchronized Remote mount() throws IOException {
    if (mount == null || !mount.child.isAlive()) {
      List<Object> arguments = new ArrayList<>();
      arguments.add(uri);
      settings.forEach((name, value) -> arguments.add(name + "=" + value));
      Remote child = new Remote(Launcher.child(settings.get("fs.ligate.python")), 0);
      Reply reply = child.call("mount", arguments.toArray());
      mount = child.take(reply);
      blockSize = reply.number();
    }
    return mount;
  }

  private String absolute(Path path) {
    return makeQualified(path).toUri().getPath();
  }

  private Status takeStatus(Reply reply) throws IOException {
    Path path = new Path(uri.getScheme(), uri.getAuthority(), reply.text());
    return new Status(path, reply.flag(), reply.number(), reply.number(), reply.text(), blockSize, user);
  }

  @Override
  public FileStatus getFileStatus(Path path) throws IOException {
    return takeStatus(mount().call("get_file_status", absolute(path)));
  }

  @Override
  public FileStatus[] listStatus(Path path) throws IOException {
    List<FileStatus> statuses = new ArrayList<>();
    for (Reply reply = mount().call("list_status", absolute(path)); reply.hasMore(); ) {
      statuses.add(takeStatus(reply));
    }
    return statuses.toArray(new FileStatus[0]);
  }

  @Override
  public RemoteIterator<LocatedFileStatus> listLocatedStatus(Path path) throws IOException {
    return statuses(mount().call("list_status", absolute(path)), null, false);
  }

  @Override
  public RemoteIterator<LocatedFileStatus> listFiles(Path path, boolean recursive) throws IOException {
    Remote bucket = mount();
    Reply first = bucket.call("list_files", absolute(path), recursive);
    Remote listing = bucket.take(first);
    return statuses(first, listing, first.flag());
  }

  private RemoteIterator<LocatedFileStatus> statuses(Reply first, Remote listing, boolean continued) {
    return new RemoteIterator<LocatedFileStatus>() {
      private Reply page = first;
      private boolean more = continued;

      @Override
      public boolean hasNext() throws IOException {
        while (more && !page.hasMore()) {
          page = listing.call("next_page");
          more = page.flag();
        }
        return page.hasMore();
      }

      @Override
      public LocatedFileStatus next() throws IOException {
        if (!hasNext()) {
          throw new NoSuchElementException();
        }
        return takeStatus(page);
      }
    };
  }

  @Override
  public ContentSummary getContentSummary(Path path) throws IOException {
    Reply reply = mount().call("get_content_summary", absolute(path));
    long length = reply.number();
    return new ContentSummary.Builder()
        .length(length).fileCount(reply.number()).directoryCount(reply.number()).spaceConsumed(length).build();
  }

  @Override
  public FSDataInputStream open(Path path, int bufferSize) throws IOException {
    return read(path, "open", absolute(path));
  }

  @Override
  protected CompletableFuture<FSDataInputStream> openFileWithOptions(Path path, OpenFileParameters parameters)
      throws IOException {
    FileStatus known = parameters.getStatus();
    if (!(known instanceof Status && known.isFile() && known.getPath().equals(makeQualified(path)))
        || !parameters.getMandatoryKeys().isEmpty()) {
      return super.openFileWithOptions(path, parameters);
    }
    Object[] arguments = {absolute(path), known.getLen(), known.getModificationTime(), ((Status) known).getEtag()};
    return LambdaUtils.eval(new CompletableFuture<>(), () -> read(path, "open_known", arguments));
  }

  private FSDataInputStream read(Path path, String operation, Object... arguments) throws IOException {
    Remote bucket = mount();
    Reply reply = bucket.call(operation, arguments);
    return new FSDataInputStream(new LigateInputStream(bucket.take(reply), reply.number(), path.toString(), statistics));
  }

  @Override
  public FSDataOutputStream create(Path path, FsPermission permission, boolean overwrite, int bufferSize,
      short replication, long blockSize, Progressable progress) throws IOException {
    return write(path, "create", absolute(path), overwrite, true);
  }

  @Override
  public FSDataOutputStream createNonRecursive(Path path, FsPermission permission, EnumSet<CreateFlag> flags,
      int bufferSize, short replication, long blockSize, Progressable progress) throws IOException {
    return write(path, "create", absolute(path), flags.contains(CreateFlag.OVERWRITE), false);
  }

  @Override
  public FSDataOutputStream append(Path path, int bufferSize, Progressable progress) throws IOException {
    return write(path, "append", absolute(path));
  }

  private FSDataOutputStream write(Path path, String operation, Object... arguments) throws IOException {
    Remote bucket = mount();
    Reply reply = bucket.call(operation, arguments);
    return new FSDataOutputStream(new LigateOutputStream(bucket.take(reply), path.toString()), statistics, reply.number());
  }

  @Override
  public void concat(Path target, Path[] sources) throws IOException {
    Object[] paths = new Object[sources.length + 1];
    paths[0] = absolute(target);
    for (int i = 0; i < sources.length; i++) {
      paths[i + 1] = absolute(sources[i]);
    }
    mount().call("concat", paths);
  }

  @Override
  public boolean truncate(Path path, long length) throws IOException {
    return mount().call("truncate", absolute(path), length).flag();
  }

  @Override
  public boolean rename(Path source, Path destination) throws IOException {
    return mount().call("rename", absolute(source), absolute(destination)).flag();
  }

  @Override
  @SuppressWarnings("deprecation")
  protected void rename(Path source, Path destination, Options.Rename... options) throws IOException {
    boolean overwrite = options != null && Arrays.asList(options).contains(Options.Rename.OVERWRITE);
    mount().call("rename_exactly", absolute(source), absolute(destination), overwrite);
  }

  @Override
  public boolean delete(Path path, boolean recursive) throws IOException {
    return mount().call("delete", absolute(path), recursive).flag();
  }

  @Override
  public boolean mkdirs(Path path, FsPermission permission) throws IOException {
    return mount().call("mkdirs", absolute(path)).flag();
  }

  @Override
  public boolean hasPathCapability(Path path, String capability) throws IOException {
    checkPath(path);
    return mount().call("has_capability", capability).flag();
  }

  @Override
  public void close() throws IOException {
    try {
      super.close();
    } finally {
      if (mount != null && mount.child.isAlive()) {
        mount.call("close");
      }
    }
  }

  /** JSON counts of the requests and bytes between this JVM's connector and the store, for all buckets. */
  public String traffic() throws IOException {
    return mount().call("traffic").text();
  }

  @Override
  public String getScheme() {
    return uri == null ? "ligate" : uri.getScheme();
  }

  @Override
  public URI getUri() {
    return uri;
  }

  /** There are no delegation tokens, and the default would look the bucket up as a host name. */
  @Override
  public String getCanonicalServiceName() {
    return null;
  }

  @Override
  @SuppressWarnings("deprecation")
  public long getDefaultBlockSize() {
    return blockSize;
  }

  @Override
  public Path getWorkingDirectory() {
    return workingDirectory;
  }

  @Override
  public void setWorkingDirectory(Path directory) {
    workingDirectory = makeQualified(directory);
  }
}
