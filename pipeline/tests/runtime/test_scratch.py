import os

from ligate.runtime.scratch import scratch_folder


def test_a_forked_child_leaves_its_parents_folder():
    manager = scratch_folder("test")
    with manager as folder:
        if not (child := os.fork()):
            manager.__exit__(None, None, None)
            os._exit(0)
        os.waitpid(child, 0)
        assert folder.is_dir()
    assert not folder.exists()
