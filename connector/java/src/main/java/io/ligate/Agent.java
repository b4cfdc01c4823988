package io.ligate;

import org.apache.hadoop.conf.Configuration;

/**
 * Makes {@link HdfsRouter} the default for hdfs:// when the jar is given as -javaagent. It instruments nothing.
 *
 * <p>GATK needs this: it runs by "java -jar", which takes no further class path, and it makes Configurations of its
 * own, which never see Spark's settings.
 */
public final class Agent {
  private Agent() {}

  public static void premain(String arguments) {
    Configuration.addDefaultResource("io/ligate/hdfs-route.xml");
  }
}
