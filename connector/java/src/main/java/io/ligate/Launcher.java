package io.ligate;

import java.io.File;
import java.io.IOException;
import java.net.URISyntaxException;
import java.security.CodeSource;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.Map;
import java.util.Set;

/** Finds a Python that has ligate, and keeps one child of it for the whole JVM. */
final class Launcher {
  private static final Map<String, Child> CHILDREN = new HashMap<>();

  private Launcher() {}

  /** A live child of the given interpreter or, if that is null, of the first likely one that answers. */
  static synchronized Child child(String python) throws IOException {
    Child child = CHILDREN.get(python);
    if (child != null && child.isAlive()) {
      return child;
    }
    StringBuilder failures = new StringBuilder();
    for (String candidate : python == null ? likelyPythons() : Collections.singleton(python)) {
      try {
        child = Child.start(candidate);
        CHILDREN.put(python, child);
        return child;
      } catch (IOException failure) {
        failures.append("\n  ").append(failure.getMessage());
      }
    }
    throw new IOException("Cannot start ligate's connector. Install ligate on this machine, in Python 3.11 or later,"
        + " and set fs.ligate.python to that interpreter." + failures);
  }

  private static Set<String> likelyPythons() {
    Set<String> pythons = new LinkedHashSet<>();
    pythons.add(pythonThatInstalled(jar()));
    pythons.add(System.getenv("PYSPARK_PYTHON"));
    pythons.add(pythonThatInstalled(System.getenv("SPARK_HOME")));
    pythons.add("python3");
    pythons.remove(null);
    return pythons;
  }

  private static String jar() {
    CodeSource source = Launcher.class.getProtectionDomain().getCodeSource();
    try {
      return source == null ? null : source.getLocation().toURI().getPath();
    } catch (URISyntaxException notAFile) {
      return null;
    }
  }

  /** PREFIX/bin/python3.N for a path under PREFIX/lib/python3.N/site-packages. */
  private static String pythonThatInstalled(String path) {
    String python = String.valueOf(path).replaceFirst("/lib(?:64)?/(python3[^/]*)/site-packages/.*", "/bin/$1");
    return path != null && !python.equals(path) && new File(python).canExecute() ? python : null;
  }
}
