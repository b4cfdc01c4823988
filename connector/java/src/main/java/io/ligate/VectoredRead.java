package io.ligate;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.IntFunction;
import org.apache.hadoop.fs.FileRange;

/** Kept apart from the stream, because Hadoop has no FileRange before 3.3.5. */
final class VectoredRead {
  private VectoredRead() {}

  /** Gives each range its future, and returns the number of bytes asked for. */
  static long start(Remote reader, List<? extends FileRange> ranges, IntFunction<ByteBuffer> allocate)
      throws IOException {
    List<Object> spans = new ArrayList<>();
    for (FileRange range : ranges) {
      spans.add(range.getOffset());
      spans.add(range.getLength());
    }
    long total = reader.call("check_ranges", spans.toArray()).number();

    ByteBuffer[] buffers = new ByteBuffer[ranges.size()];
    for (int i = 0; i < buffers.length; i++) {
      buffers[i] = allocate.apply(ranges.get(i).getLength());
    }
    Reply reply = reader.send(new Reply(buffers), "read_ranges", spans.toArray());
    CompletableFuture<Void> filled = new CompletableFuture<>();
    // Callers' callbacks must not run on the thread that reads replies: one that made a call would wait for ever.
    reply.arrived.thenRunAsync(() -> {
      try {
        reader.child.memory.deliver(reader, reply.await(), buffers);
        for (ByteBuffer buffer : buffers) {
          buffer.flip();
        }
        filled.complete(null);
      } catch (IOException | RuntimeException failure) {
        filled.completeExceptionally(failure);
      }
    }, task -> new Thread(task, "ligate-vectored-read").start());
    for (int i = 0; i < buffers.length; i++) {
      ByteBuffer buffer = buffers[i];
      ranges.get(i).setData(filled.thenApply(nothing -> buffer));
    }
    return total;
  }
}
