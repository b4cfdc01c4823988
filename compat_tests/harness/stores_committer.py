"""The calls that Hadoop's FileOutputCommitter makes, for driving a HadoopFileSystem without a JVM."""

import contextlib


class Committer:
    def __init__(self, fs, output, version=1, job="20270102_0001"):
        self.fs, self.output, self.version, self.job = fs, output, version, job
        self.folder = f"{output}/_temporary/0"

    def attempt(self, task, number=0):
        return f"{self.folder}/_temporary/attempt_{self.job}_m_{task:06}_{number}"

    def setup(self):
        self.fs.mkdirs(self.folder)

    def write(self, task, files, number=0):
        for name, data in files.items():
            with self.fs.create(f"{self.attempt(task, number)}/{name}", overwrite=False) as stream:
                stream.write(data)

    def commit_task(self, task, number=0):
        attempt = self.attempt(task, number)
        if not self.fs.exists(attempt):
            return
        status = self.fs.get_file_status(attempt)
        if self.version == 2:
            self._merge(status, self.output)
            return
        committed = f"{self.folder}/task_{self.job}_m_{task:06}"
        if self.fs.exists(committed):
            self.fs.delete(committed, True)
        self.fs.rename(attempt, committed)

    def abort_task(self, task, number=0):
        self.fs.delete(self.attempt(task, number), True)

    def commit_job(self):
        if self.version == 1:
            for status in self.fs.list_status(self.folder):
                if not status.path.endswith("/_temporary"):
                    self._merge(status, self.output)
        self.abort_job()
        self.fs.create(f"{self.output}/_SUCCESS").close()

    def abort_job(self):
        self.fs.delete(f"{self.output}/_temporary", True)

    def _merge(self, source, destination):
        present = None
        with contextlib.suppress(FileNotFoundError):
            present = self.fs.get_file_status(destination)
        if present and not (source.is_directory and present.is_directory):
            self.fs.delete(destination, True)
            present = None
        if not source.is_directory or (present is None and self.version == 1):
            self.fs.rename(source.path, destination)
            return
        if present is None:
            self.fs.mkdirs(destination)
        for child in self.fs.list_status(source.path):
            self._merge(child, f"{destination}/{child.path.rpartition('/')[2]}")
