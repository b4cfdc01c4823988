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
  private static final byte[] NOTHING = {};

  private final Remote reader;
  private final long length;
  private final String name;
  private final FileSystem.Statistics statistics;
  private byte[] buffer = NOTHING;
  private long bufferStart;
  private long bufferEnd;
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
    return buffered(1) < 0 ? -1 : buffer[advance(1)] & 0xff;
  }

  @Override
  public synchronized int read(byte[] into, int offset, int wanted) throws IOException {
    validatePositionedReadArgs(position, into, offset, wanted);
    return read(ByteBuffer.wrap(into, offset, wanted));
  }

  @Override
  public synchronized int read(ByteBuffer into) throws IOException {
    int count = buffered(into.remaining());
    if (count > 0) {
      into.put(buffer, advance(count), count);
    }
    return count;
  }

  /** How many of the wanted bytes the buffer holds, after a refill if it held none; -1 at the end of the file. */
  private int buffered(int wanted) throws IOException {
    checkOpen();
    if (wanted == 0) {
      return 0;
    }
    if (position >= length) {
      return -1;
    }
    if (position < bufferStart || position >= bufferEnd) {
      if (buffer == NOTHING) {
        buffer = new byte[(int) Math.min(length, BUFFER_BYTES)];
      }
      bufferStart = bufferEnd = position;
      bufferEnd += fetch(ByteBuffer.wrap(buffer), "read", position, wanted, buffer.length);
    }
    return (int) Math.min(wanted, bufferEnd - position);
  }

  /** Moves on by count bytes, and gives their place in the buffer. */
  private int advance(int count) {
    int at = (int) (position - bufferStart);
    position += count;
    statistics.incrementBytesRead(count);
    return at;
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
    int count = fetch(ByteBuffer.wrap(into, offset, wanted), "read_at", at, wanted);
    statistics.incrementBytesRead(count);
    return count;
  }

  private int fetch(ByteBuffer into, String operation, Object... arguments) throws IOException {
    if (Thread.currentThread().isInterrupted()) {
      throw new InterruptedIOException(name + ": interrupted");
    }
    int start = into.position();
    reader.send(new Reply(into), operation, arguments).await();
    return into.position() - start;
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
    buffer = NOTHING;
    bufferEnd = bufferStart;
    if (!closed) {
      reader.send(new Reply(), "unbuffer");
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
