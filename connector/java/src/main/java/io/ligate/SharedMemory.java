package io.ligate;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Paths;
import org.slf4j.LoggerFactory;

/** The child's memory for large reads: ligate_fs/adapter/shared_memory.py. Without it, all data takes the pipe. */
final class SharedMemory {
  private ByteBuffer mapped = ByteBuffer.allocate(0);

  SharedMemory(Remote child) {
    try {
      Reply offer = child.call("offer_memory");
      try (FileChannel file = FileChannel.open(Paths.get(offer.text()))) {
        ByteBuffer found = file.map(FileChannel.MapMode.READ_ONLY, 0, file.size());
        if (found.getLong(0) == offer.number()) {
          mapped = found;
          child.call("use_memory");
        }
      }
    } catch (IOException | RuntimeException none) {
      LoggerFactory.getLogger("io.ligate").debug("No memory is shared with the connector", none);
    }
  }

  /** Completes a reply to read_ranges, by copying into their buffers those ranges that did not take the pipe. */
  void deliver(Remote reader, Reply reply, ByteBuffer... buffers) throws IOException {
    if (reply.hasMore()) {
      Remote loan = reader.take(reply);
      try {
        while (reply.hasMore()) {
          buffers[(int) reply.number()].put(take(reply));
        }
      } finally {
        loan.release();
      }
    }
  }

  /** The bytes at the offset and length that are the next fields of the reply. */
  ByteBuffer take(Reply reply) throws IOException {
    long offset = reply.number();
    long length = reply.number();
    if (offset < 0 || length < 1 || length > mapped.capacity() - offset) {
      throw new IOException("ligate's connector named bytes outside its shared memory");
    }
    ByteBuffer view = mapped.duplicate();
    view.position((int) offset).limit((int) (offset + length));
    return view.slice();
  }
}
