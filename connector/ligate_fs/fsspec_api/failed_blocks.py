"""Telling a `with` block that failed from a deliberate `close`.

`fsspec.open`, text mode and the compressors all drop the error and just call `close`, so only the stack can tell. This
reads one instruction of CPython's bytecode. Without it, a program that fails while writing would publish half a file.
"""

import dis
import inspect
import sys
import traceback

_WRAPPERS = {"ligate_fs", "fsspec", "pandas", "pyarrow", "isal", "lz4", "backports", *sys.stdlib_module_names}
_CALLS_EXIT = dis.opmap["WITH_EXCEPT_START"]


def leaving_a_failed_block() -> bool:
    """Whether a failed `with` statement has called this, by way of nothing but wrappers."""
    error = sys.exception()
    if error is None or isinstance(error, GeneratorExit) or (isinstance(error, SystemExit) and not error.code):
        return False
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_code[frame.f_lasti] == _CALLS_EXIT:
            return True
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _WRAPPERS:
            return False
    return False
