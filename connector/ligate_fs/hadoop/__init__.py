"""The filesystem under Hadoop's contract, with shortcuts for the calls that Spark's committers and Disq make."""
