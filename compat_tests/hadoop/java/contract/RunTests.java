import java.io.PrintWriter;
import java.util.Arrays;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;

/** RunTests REPORT CLASS...: writes a line of class, test, outcome and reason for each JUnit 4 or 5 test. */
public class RunTests {
  public static void main(String[] arguments) throws Exception {
    try (PrintWriter report = new PrintWriter(arguments[0])) {
      for (String name : Arrays.copyOfRange(arguments, 1, arguments.length)) {
        var request = LauncherDiscoveryRequestBuilder.request().selectors(DiscoverySelectors.selectClass(name));
        LauncherFactory.create().execute(request.build(), new TestExecutionListener() {
          public void executionSkipped(TestIdentifier test, String reason) {
            write(test, "ABORTED", reason);
          }

          public void executionFinished(TestIdentifier test, TestExecutionResult result) {
            if (result.getStatus() == TestExecutionResult.Status.FAILED) {
              result.getThrowable().get().printStackTrace();
            }
            if (test.isTest() || result.getThrowable().isPresent()) {
              write(test, result.getStatus().name(), result.getThrowable().map(String::valueOf).orElse(""));
            }
          }

          private void write(TestIdentifier test, String outcome, String reason) {
            report.println(String.join("\t", name, test.getDisplayName(), outcome, reason.replaceAll("\\s+", " ")));
          }
        });
      }
    }
    System.exit(0);
  }
}
