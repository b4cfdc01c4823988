package io.ligate;

import java.util.Map;
import java.util.TreeMap;
import org.apache.hadoop.conf.Configuration;

/** Gathers the settings that the connector may want. What they mean is decided in ligate_fs/adapter/settings.py. */
final class Settings {
  private Settings() {}

  /** The Configuration's values, over those given as Java system properties. */
  static Map<String, String> of(Configuration conf) {
    Map<String, String> settings = new TreeMap<>();
    for (String name : System.getProperties().stringPropertyNames()) {
      if (name.startsWith("fs.ligate.")) {
        settings.put(name, System.getProperty(name));
      }
    }
    for (String prefix : new String[] {"fs.ligate.", "fs.s3a."}) {
      conf.getPropsWithPrefix(prefix).forEach((name, value) -> settings.put(prefix + name, value));
    }
    return settings;
  }
}
