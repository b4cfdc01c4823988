import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.Random;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/** Loops that would be timed wrongly if Python drove them. */
public class Streams {
  public static void fill(FileSystem fs, Path path, long length) throws IOException {
    byte[] block = new byte[1 << 16];
    new Random(1).nextBytes(block);
    try (OutputStream out = fs.create(path)) {
      for (long left = length; left > 0; left -= block.length) {
        out.write(block, 0, (int) Math.min(left, block.length));
      }
    }
  }

  public static long drain(FileSystem fs, Path path) throws IOException {
    byte[] block = new byte[1 << 16];
    long length = 0;
    try (InputStream in = fs.open(path)) {
      for (int count; (count = in.read(block)) >= 0; ) {
        length += count;
      }
    }
    return length;
  }
}
