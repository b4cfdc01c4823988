package io.ligate;

import java.io.IOException;
import java.lang.ref.PhantomReference;
import java.lang.ref.ReferenceQueue;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** An object that lives in the child: a mounted bucket, a stream or a listing. */
final class Remote {
  private static final ReferenceQueue<Remote> FORGOTTEN = new ReferenceQueue<>();
  private static final Set<Claim> CLAIMS = ConcurrentHashMap.newKeySet();

  final Child child;
  private final long handle;
  private final Claim claim;

  /** Handle 0 is the child itself. */
  Remote(Child child, long handle) {
    this.child = child;
    this.handle = handle;
    // Streams that nobody closed must not hold the child's memory for ever.
    for (Claim stale; (stale = (Claim) FORGOTTEN.poll()) != null; ) {
      stale.release();
    }
    claim = new Claim(this);
    if (handle != 0) {
      CLAIMS.add(claim);
    }
  }

  Reply send(Reply reply, String operation, Object... arguments) {
    Object[] fields = new Object[arguments.length + 2];
    fields[0] = handle;
    fields[1] = operation;
    System.arraycopy(arguments, 0, fields, 2, arguments.length);
    // The callback keeps this object from being collected, and so released, while its call runs.
    reply.arrived.thenRun(this::hashCode);
    return child.send(reply, fields);
  }

  Reply call(String operation, Object... arguments) throws IOException {
    return send(new Reply(), operation, arguments).await();
  }

  /** The object whose handle is the next field of the reply. */
  Remote take(Reply reply) throws IOException {
    return new Remote(child, reply.number());
  }

  /** Lets go without waiting. What was written and not finished is discarded. */
  Reply release() {
    return claim.release();
  }

  private static final class Claim extends PhantomReference<Remote> {
    private final Child child;
    private final long handle;

    Claim(Remote remote) {
      super(remote, FORGOTTEN);
      child = remote.child;
      handle = remote.handle;
    }

    Reply release() {
      CLAIMS.remove(this);
      clear();
      return child.send(new Reply(), 0, "forget", handle);
    }
  }
}
