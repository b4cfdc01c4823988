package io.ligate;

import java.io.EOFException;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.function.IntFunction;
import org.apache.hadoop.fs.ByteBufferReadable;
import org.apache.hadoop.fs.CanUnbuffer;
import org.apache.hadoop.fs.FSExceptionMessages;
import org.apache.hadoop.fs.FSInputStream;
import org.apache.hadoop.fs.FileRange;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.StreamCapabilities;

/** A position and a buffer. The connector decides what to fetch, and how much of it each refill gets. */
final class LigateInputStream extends FSInputStream implements ByteBufferReadable, CanUnbuffer, StreamCapabilities {
  private static final int BUFFER_BYTES = 1 << 20;
  private static final ByteBuffer NOTHING = ByteBuffer.allocate(0);

  private final Remote reader;
  private final long length;
  private final String name;
  private final FileSystem.Statistics statistics;
  private byte[] buffer;
  /** The bytes at hand, in the buffer or in shared memory. */
  private ByteBuffer window = NOTHING;
  private long windowStart;
  private long position;
  private volatile boolean closed;

  LigateInputStream(Remote reader, long length, String name, FileSystem.Statistics statistics) {
    this.reader = reader;
    this.length = length;
    this.name = name;
    this.statistics = statistics;
  }

  @Override
  public synchronized int read() throws IOException {
    return buffered(1) < 0 ? -1 : advance(1).get() & 0xff;
  }

  @Override
  public synchronized int read(byte[] into, int offset, int wanted) throws IOException {
    validatePositionedReadArgs(position, into, offset, wanted);
    int count = buffered(wanted);
    if (count > 0) {
      advance(count).get(into, offset, count);
    }
    return count;
  }

  @Override
  public synchronized int read(ByteBuffer into) throws IOException {
    int count = buffered(into.remaining());
    if (count > 0) {
      into.put(advance(count));
    }
    return count;
  }

  /** How many of the wanted bytes the window holds, after a refill if it held none; -1 at the end of the file. */
  private int buffered(int wanted) throws IOException {
    checkOpen();
    if (wanted == 0) {
      return 0;
    }
    if (position >= length) {
      return -1;
    }
    if (position < windowStart || position >= windowStart + window.capacity()) {
      refill(wanted);
    }
    return (int) Math.min(wanted, windowStart + window.capacity() - position);
  }

  private void refill(int wanted) throws IOException {
    window = NOTHING;
    if (buffer == null) {
      buffer = new byte[(int) Math.min(length, BUFFER_BYTES)];
    }
    ByteBuffer piped = ByteBuffer.wrap(buffer);
    Reply reply = fetch(piped, "read", position, wanted, buffer.length);
    piped.flip();
    window = piped.hasRemaining() ? piped.slice() : reader.child.memory.take(reply);
    windowStart = position;
  }

  /** Moves on by count bytes, and gives them. */
  private ByteBuffer advance(int count) {
    int at = (int) (position - windowStart);
    window.limit(at + count).position(at);
    position += count;
    statistics.incrementBytesRead(count);
    return window;
  }

  @Override
  public int read(long at, byte[] into, int offset, int wanted) throws IOException {
    checkOpen();
    validatePositionedReadArgs(at, into, offset, wanted);
    if (wanted == 0) {
      return 0;
    }
    if (at >= length) {
      return -1;
    }
    int count = (int) Math.min(wanted, length - at);
    ByteBuffer target = ByteBuffer.wrap(into, offset, count);
    reader.child.memory.deliver(reader, fetch(target, "read_ranges", at, count), target);
    statistics.incrementBytesRead(count);
    return count;
  }

  private Reply fetch(ByteBuffer into, String operation, Object... arguments) throws IOException {
    if (Thread.currentThread().isInterrupted()) {
      throw new InterruptedIOException(name + ": interrupted");
    }
    return reader.send(new Reply(into), operation, arguments).await();
  }

  @Override
  public void readVectored(List<? extends FileRange> ranges, IntFunction<ByteBuffer> allocate) throws IOException {
    checkOpen();
    statistics.incrementBytesRead(VectoredRead.start(reader, ranges, allocate));
  }

  @Override
  public synchronized void seek(long target) throws IOException {
    checkOpen();
    if (target < 0 || target > length) {
      throw new EOFException(name + ": cannot seek to " + target + " in " + length + " bytes");
    }
    position = target;
  }

  @Override
  public synchronized long skip(long count) throws IOException {
    long skipped = Math.max(0, Math.min(count, length - position));
    seek(position + skipped);
    return skipped;
  }

  @Override
  public synchronized long getPos() {
    return position;
  }

  @Override
  public synchronized int available() throws IOException {
    checkOpen();
    return (int) Math.min(length - position, Integer.MAX_VALUE);
  }

  @Override
  public boolean seekToNewSource(long target) {
    return false;
  }

  @Override
  public synchronized void unbuffer() {
    buffer = null;
    window = NOTHING;
    if (!closed) {
      // It must be done before the next refill, whose memory it would otherwise give away.
      reader.send(new Reply(), "unbuffer").arrived.join();
    }
  }

  @Override
  public boolean hasCapability(String capability) {
    return capability.matches("(?i)in:(unbuffer|readbytebuffer|readvectored)");
  }

  @Override
  public synchronized void close() {
    if (!closed) {
      closed = true;
      unbuffer();
      reader.release();
    }
  }

  private void checkOpen() throws IOException {
    if (closed) {
      throw new IOException(name + ": " + FSExceptionMessages.STREAM_IS_CLOSED);
    }
  }
}
