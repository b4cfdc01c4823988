package io.ligate;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicInteger;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The Python connector, as a child process. Calls from any number of threads share its standard input and output, in
 * the format of ligate_fs/adapter/wire.py. The child ends when its input closes, which happens however the JVM ends.
 */
final class Child {
  private static final Logger LOG = LoggerFactory.getLogger("io.ligate");
  private static final byte[] GREETING = "ligate adapter 1\n".getBytes(UTF_8);
  private static final int START_SECONDS = 120;
  private static final int LOG_LINES_KEPT = 8;

  private final String python;
  private final Process process;
  private final DataOutputStream requests;
  private final Thread logReader;
  private final Deque<String> lastLogLines = new ArrayDeque<>();
  private final CompletableFuture<Void> greeted = new CompletableFuture<>();
  private final Map<Integer, Reply> pending = new ConcurrentHashMap<>();
  private final AtomicInteger lastId = new AtomicInteger();
  private volatile String obituary;
  SharedMemory memory;

  static Child start(String python) throws IOException {
    Child child = new Child(python);
    child.spawn("replies", child::readReplies);
    try {
      child.greeted.get(START_SECONDS, TimeUnit.SECONDS);
      child.memory = new SharedMemory(new Remote(child, 0));
      return child;
    } catch (ExecutionException failure) {
      throw new IOException(child.obituary);
    } catch (TimeoutException silent) {
      child.process.destroyForcibly();
      throw new IOException(python + " did not answer within " + START_SECONDS + " s");
    } catch (InterruptedException interrupted) {
      child.process.destroyForcibly();
      Thread.currentThread().interrupt();
      throw new IOException("interrupted while " + python + " was starting");
    }
  }

  private Child(String python) throws IOException {
    this.python = python;
    // -P keeps the working directory out of sys.path.
    process = new ProcessBuilder(python, "-P", "-m", "ligate_fs.adapter").start();
    requests = new DataOutputStream(process.getOutputStream());
    logReader = spawn("log", this::readLog);
  }

  boolean isAlive() {
    return obituary == null;
  }

  /** Sends fields that are heap ByteBuffers as they are and others as text. They may be reused on return. */
  Reply send(Reply reply, Object... fields) {
    int id = lastId.incrementAndGet();
    pending.put(id, reply);
    try {
      synchronized (requests) {
        requests.writeInt(id);
        requests.writeInt(fields.length);
        for (Object field : fields) {
          ByteBuffer bytes = field instanceof ByteBuffer ? (ByteBuffer) field : UTF_8.encode(field.toString());
          requests.writeInt(bytes.remaining());
          requests.write(bytes.array(), bytes.arrayOffset() + bytes.position(), bytes.remaining());
        }
        requests.flush();
      }
    } catch (IOException | RuntimeException | Error halfSent) {
      // Nothing can follow half a message. The reply thread sees the end and fails every pending call.
      process.destroyForcibly();
    }
    if (!isAlive()) {
      failPending();
    }
    return reply;
  }

  private void readReplies() {
    String cause = "ended";
    try (DataInputStream replies = new DataInputStream(process.getInputStream())) {
      byte[] greeting = new byte[GREETING.length];
      replies.readFully(greeting);
      if (!Arrays.equals(greeting, GREETING)) {
        throw new IllegalStateException("it began with \"" + new String(greeting, UTF_8).trim()
            + "\"; the jar and the Python package must be of one version, and nothing else may print");
      }
      greeted.complete(null);
      while (true) {
        int id = replies.readInt();
        Reply reply = pending.get(id);
        if (reply == null) {
          throw new IllegalStateException("it answered call " + id + ", which was not made");
        }
        reply.readFrom(replies);
        pending.remove(id);
      }
    } catch (IOException endOfPipe) {
      LOG.debug("The connector's output closed", endOfPipe);
    } catch (RuntimeException | Error garbled) {
      cause = "was stopped (" + garbled.getMessage() + ")";
    } finally {
      bury(cause);
    }
  }

  private void bury(String cause) {
    String status = "";
    try {
      logReader.join(1000);
      if (process.waitFor(1, TimeUnit.SECONDS)) {
        status = " with exit code " + process.exitValue();
      }
    } catch (InterruptedException interrupted) {
      Thread.currentThread().interrupt();
    }
    process.destroyForcibly();
    synchronized (lastLogLines) {
      String said = lastLogLines.isEmpty() ? "" : ": " + String.join("\n", lastLogLines);
      obituary = "ligate's connector (" + python + ") " + cause + status + said;
    }
    greeted.completeExceptionally(new IOException(obituary));
    failPending();
  }

  private void failPending() {
    pending.values().removeIf(reply -> reply.fail(obituary));
  }

  private void readLog() {
    try (BufferedReader log = new BufferedReader(new InputStreamReader(process.getErrorStream(), UTF_8))) {
      for (String line; (line = log.readLine()) != null; ) {
        if (greeted.isDone()) {
          LOG.warn(line);
        }
        synchronized (lastLogLines) {
          lastLogLines.add(line);
          if (lastLogLines.size() > LOG_LINES_KEPT) {
            lastLogLines.remove();
          }
        }
      }
    } catch (IOException closed) {
      LOG.debug("The connector's log closed", closed);
    }
  }

  private Thread spawn(String job, Runnable body) {
    Thread thread = new Thread(body, "ligate-" + job);
    thread.setDaemon(true);
    thread.start();
    return thread;
  }
}
