package io.ligate;

import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.util.Arrays;
import org.apache.hadoop.fs.FSExceptionMessages;

/** Sends its buffer to the connector whenever it is full. The file appears at close, unless a write has failed. */
final class LigateOutputStream extends OutputStream {
  private static final int BUFFER_BYTES = 1 << 20;

  private final Remote writer;
  private final String name;
  private byte[] buffer = new byte[8192];
  private int filled;
  private Reply lastWrite;
  private IOException failure;
  private boolean closed;

  LigateOutputStream(Remote writer, String name) {
    this.writer = writer;
    this.name = name;
  }

  @Override
  public synchronized void write(int value) throws IOException {
    makeRoom();
    buffer[filled++] = (byte) value;
  }

  @Override
  public synchronized void write(byte[] data, int offset, int length) throws IOException {
    ByteBuffer rest = ByteBuffer.wrap(data, offset, length);
    do {
      makeRoom();
      int count = Math.min(rest.remaining(), buffer.length - filled);
      rest.get(buffer, filled, count);
      filled += count;
    } while (rest.hasRemaining());
  }

  private void makeRoom() throws IOException {
    if (closed) {
      throw new IOException(name + ": " + FSExceptionMessages.STREAM_IS_CLOSED);
    }
    if (filled == BUFFER_BYTES) {
      sendBuffer("write");
    } else if (filled == buffer.length) {
      buffer = Arrays.copyOf(buffer, 2 * filled);
    }
  }

  /** One buffer is on its way while the next fills, so an error shows one buffer late. */
  private void sendBuffer(String operation) throws IOException {
    awaitLastWrite();
    lastWrite = writer.send(new Reply(), operation, ByteBuffer.wrap(buffer, 0, filled));
    filled = 0;
  }

  private void awaitLastWrite() throws IOException {
    if (failure != null) {
      throw new IOException(name + " was not written: " + failure.getMessage(), failure);
    }
    try {
      if (lastWrite != null) {
        lastWrite.await();
      }
    } catch (IOException error) {
      failure = error;
      throw error;
    } catch (RuntimeException error) {
      failure = new IOException(error.getMessage(), error);
      throw failure;
    }
  }

  @Override
  public synchronized void close() throws IOException {
    if (closed) {
      return;
    }
    closed = true;
    try {
      sendBuffer("finish");
      awaitLastWrite();
    } finally {
      buffer = null;
      writer.release();
    }
  }
}
