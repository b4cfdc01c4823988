"""Random operations behind the strict layer, against a dictionary."""

import posixpath

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from ligate_fs import HadoopFileSystem

PATHS = st.sampled_from(["a", "a.b", "b", "d", "d/a", "d/b", "d/e", "d/e/a", "a/a"])
DATA = st.builds(
    lambda size, first: bytes((first + at) % 251 for at in range(size)),
    st.sampled_from([0, 7, 100, 230]),
    st.integers(0, 9),
)
DIRECTORY = None


class Machine(RuleBasedStateMachine):
    def __init__(self, strict):
        super().__init__()
        strict.renew()
        self.strict, self.hadoop, self.model = strict, HadoopFileSystem(strict.options), {}

    @initialize(data=DATA)
    def fill(self, data):
        for path in ("a", "b", "d/a", "d/b"):
            self.create(path, data + path.encode(), True)

    def at(self, path):
        return f"{self.strict.root}/{path}"

    def is_file(self, path):
        return self.model.get(path) is not DIRECTORY

    def is_directory(self, path):
        return path in self.model and not self.is_file(path)

    def ancestors(self, path):
        return [path[:at] for at, letter in enumerate(path) if letter == "/"]

    def is_blocked(self, path):
        return any(map(self.is_file, self.ancestors(path)))

    def tree(self, path):
        return [name for name in self.model if name == path or name.startswith(path + "/")]

    def add(self, path, value):
        self.model.update({**dict.fromkeys(self.ancestors(path)), path: value})

    def attempt(self, allowed, action):
        if allowed:
            action()
        else:
            with pytest.raises((OSError, ValueError)):
                action()
        return allowed

    def write(self, stream, data):
        with stream:
            stream.write(data)

    @rule(path=PATHS, data=DATA, overwrite=st.booleans())
    def create(self, path, data, overwrite):
        allowed = not self.is_blocked(path) and (path not in self.model or (overwrite and self.is_file(path)))
        if self.attempt(allowed, lambda: self.write(self.hadoop.create(self.at(path), overwrite), data)):
            self.add(path, data)

    @rule(path=PATHS, data=DATA)
    def append(self, path, data):
        if self.attempt(self.is_file(path), lambda: self.write(self.hadoop.append(self.at(path)), data)):
            self.model[path] += data

    @rule(path=PATHS, length=st.sampled_from([0, 2, 101]))
    def truncate(self, path, length):
        allowed = self.is_file(path) and length <= len(self.model[path])
        if self.attempt(allowed, lambda: self.hadoop.truncate(self.at(path), length)):
            self.model[path] = self.model[path][:length]

    @rule(path=PATHS)
    def mkdirs(self, path):
        if self.attempt(
            not self.is_blocked(path) and not self.is_file(path), lambda: self.hadoop.mkdirs(self.at(path))
        ):
            self.add(path, DIRECTORY)

    @rule(path=PATHS, recursive=st.booleans())
    def delete(self, path, recursive):
        if self.attempt(recursive or len(self.tree(path)) <= 1, lambda: self.hadoop.delete(self.at(path), recursive)):
            for name in self.tree(path):
                del self.model[name]

    @rule(source=PATHS, asked=PATHS)
    def rename(self, source, asked):
        path = f"{asked}/{posixpath.basename(source)}" if self.is_directory(asked) else asked
        free = path not in self.model and not self.is_blocked(path) and not path.startswith(source + "/")
        if self.attempt(
            source in self.model and (free or path == source),
            lambda: self.hadoop.rename(self.at(source), self.at(asked)),
        ):
            for name, value in [(name, self.model.pop(name)) for name in self.tree(source)]:
                self.add(path + name[len(source) :], value)

    @rule(path=PATHS, strategy=st.sampled_from(["copy", "manifest", "manifest"]), data=DATA)
    def concat(self, path, strategy, data):
        if not self.is_file(path):
            return
        self.create(path + ".new", data, True)
        siblings = [name for name in self.model if posixpath.dirname(name) == posixpath.dirname(path) and name != path]
        sources = [name for name in siblings if self.is_file(name)][-2:]
        self.hadoop.concat(self.at(path), [self.at(name) for name in sources], strategy)
        self.model[path] += b"".join(self.model.pop(name) for name in sources)

    @rule(path=PATHS)
    def materialize(self, path):
        if self.attempt(self.is_file(path), lambda: self.strict.fs.materialize(self.at(path))):
            assert self.strict.plain.get(path) == self.model[path]

    @invariant()
    def agrees(self):
        fs = self.strict.fs
        found = fs.find(self.strict.root, withdirs=True, detail=True)
        assert {name: fs.cat_file(name) if info["type"] == "file" else DIRECTORY for name, info in found.items()} == {
            self.at(path): value for path, value in self.model.items()
        }

    def teardown(self):
        self.strict.fs.rm(self.strict.fs.find(self.strict.root))
        assert (self.strict.files(), self.strict.plain.uploads()) == ({}, [])


@pytest.mark.parametrize("examples", [3, pytest.param(30, marks=pytest.mark.slow)])
def test_random_operations_agree_with_the_model(strict, examples):
    chosen = settings(
        max_examples=examples,
        stateful_step_count=20,
        deadline=None,
        derandomize=True,
        database=None,
        suppress_health_check=list(HealthCheck),
        phases=["generate"],
    )
    run_state_machine_as_test(lambda: Machine(strict), settings=chosen)
