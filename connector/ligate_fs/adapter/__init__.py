"""The Python end of io.ligate.LigateFileSystem, and the jar that holds the Java end (source: connector/java)."""
