import java.io.IOException;
import java.nio.file.*;
import java.util.concurrent.locks.LockSupport;
import org.apache.spark.TaskContext;

/** Called from SQL by reflect(), to stop one attempt of a task at a chosen row. */
public class Gate {
  /** If told to hold, the first attempt writes its process id to FOLDER/held and waits for FOLDER/go. */
  public static int attempt(boolean hold, String folder) throws IOException {
    int attempt = TaskContext.get().attemptNumber();
    if (hold && attempt == 0) {
      Files.move(Files.writeString(Path.of(folder, "pid"), "" + ProcessHandle.current().pid()), Path.of(folder, "held"));
      while (!Files.exists(Path.of(folder, "go"))) {
        Thread.interrupted();  // Being killed does not stop it: it is a zombie.
        LockSupport.parkNanos(50_000_000);
      }
    }
    return attempt;
  }
}
