package io.ligate;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.DataInputStream;
import java.io.EOFException;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.AccessDeniedException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.hadoop.fs.FileAlreadyExistsException;
import org.apache.hadoop.fs.ParentNotDirectoryException;
import org.apache.hadoop.fs.PathIsNotEmptyDirectoryException;

/** The answer to one call: text fields to take in order, or data, which goes from the pipe to the caller's buffers. */
final class Reply {
  private static final int MAX_TEXT_BYTES = 1 << 20;
  /** The JDK allocates a native buffer as large as each read, and one this small stays in cache. */
  private static final int READ_BYTES = 1 << 16;

  final CompletableFuture<Void> arrived = new CompletableFuture<>();
  private final ByteBuffer[] targets;
  private final List<String> texts = new ArrayList<>();
  private Iterator<String> unread;
  private String errorKind;

  /** Field i is put into targets[i], whose position advances. Further fields are text. */
  Reply(ByteBuffer... targets) {
    this.targets = targets;
  }

  void readFrom(DataInputStream in) throws IOException {
    int count = in.readInt();
    if (count < 1) {
      throw new IllegalStateException("it sent a reply of " + count + " fields");
    }
    String kind = readText(in);
    for (int field = 0; field < count - 1; field++) {
      if (kind.isEmpty() && field < targets.length) {
        readData(in, targets[field]);
      } else {
        texts.add(readText(in));
      }
    }
    finish(kind, texts);
  }

  boolean fail(String message) {
    finish("IOException", Collections.singletonList(message));
    return true;
  }

  private synchronized void finish(String kind, List<String> fields) {
    if (errorKind == null) {
      errorKind = kind;
      unread = fields.iterator();
      arrived.complete(null);
    }
  }

  /**
   * Waits, and throws the call's error if it failed. As with socket I/O, an interrupt does not end the wait: a killed
   * task must not start cleaning up while its rename is still under way.
   */
  Reply await() throws IOException {
    arrived.join();
    if (errorKind.isEmpty()) {
      return this;
    }
    String message = text();
    switch (errorKind) {
      case "FileNotFoundException":
        throw new FileNotFoundException(message);
      case "FileAlreadyExistsException":
        throw new FileAlreadyExistsException(message);
      case "ParentNotDirectoryException":
        throw new ParentNotDirectoryException(message);
      case "PathIsNotEmptyDirectoryException":
        throw new PathIsNotEmptyDirectoryException(message);
      case "AccessDeniedException":
        throw new AccessDeniedException(message);
      case "EOFException":
        throw new EOFException(message);
      case "IllegalArgumentException":
        throw new IllegalArgumentException(message);
      case "UnsupportedOperationException":
        throw new UnsupportedOperationException(message);
      default:
        throw new IOException(message);
    }
  }

  boolean hasMore() {
    return unread.hasNext();
  }

  String text() throws IOException {
    if (!unread.hasNext()) {
      throw new IOException("ligate's connector sent too short a reply");
    }
    return unread.next();
  }

  long number() throws IOException {
    try {
      return Long.parseLong(text());
    } catch (NumberFormatException garbled) {
      throw new IOException("ligate's connector sent text in place of a number", garbled);
    }
  }

  boolean flag() throws IOException {
    return Boolean.parseBoolean(text());
  }

  private static String readText(DataInputStream in) throws IOException {
    byte[] bytes = new byte[readLength(in, MAX_TEXT_BYTES)];
    in.readFully(bytes);
    return new String(bytes, UTF_8);
  }

  private static void readData(DataInputStream in, ByteBuffer target) throws IOException {
    int left = readLength(in, target.remaining());
    byte[] staging = target.hasArray() ? null : new byte[Math.min(left, READ_BYTES)];
    while (left > 0) {
      int step = Math.min(left, READ_BYTES);
      if (staging == null) {
        in.readFully(target.array(), target.arrayOffset() + target.position(), step);
        target.position(target.position() + step);
      } else {
        in.readFully(staging, 0, step);
        target.put(staging, 0, step);
      }
      left -= step;
    }
  }

  private static int readLength(DataInputStream in, int limit) throws IOException {
    int length = in.readInt();
    if (length < 0 || length > limit) {
      throw new IllegalStateException("it sent a field of " + length + " bytes where at most " + limit + " fit");
    }
    return length;
  }
}
