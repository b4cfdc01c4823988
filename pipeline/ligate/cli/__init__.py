"""The `ligate` command. Command modules import heavy libraries inside their functions, so that help is instant."""

import gc
import importlib
import io
import os
import signal
import sys

import click

from ligate import __version__
from ligate.cli.flags import VERBOSE, with_verbose
from ligate.cli.storage import without_payer_value
from ligate.runtime.allowance import keep_freed_memory
from ligate_fs.errors import LigateError, redact

_COMMANDS = {
    "demo": "demo",
    "run": "germline",
    "align": "germline",
    "index": "germline",
    "markdup": "germline",
    "bqsr": "germline",
    "apply-bqsr": "germline",
    "call": "germline",
    "qc": "germline",
    "genotype": "genotype",
    "cohort": "cohort",
    "explain": "explain",
    "gatk": "gatk",
    "merge": "merge",
    "fs": "fs",
    "spark-conf": "spark_conf",
    "compile": "compile",
    "tune": "tune",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name[:1].isupper():
            raise click.UsageError(f"GATK's tools are run as `ligate gatk {cmd_name} ...`", ctx)
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"ligate.cli.{_COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return with_verbose(command)


@click.group(
    params=[VERBOSE], cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120}
)
@click.version_option(__version__, prog_name="ligate")
def ligate() -> None:
    """Genomics straight on an object store. Every path may be local, s3:// or gs://, and an input any URL."""
    if click.get_current_context().invoked_subcommand != "tune":  # whose tools would inherit it
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Or NumPy starts a thread on each core, and each spins.


def main() -> None:
    """Run a command. This is the one place that turns errors into messages and exit codes."""
    signal.signal(signal.SIGTERM, _terminate)
    keep_freed_memory()
    gc.set_threshold(20_000)  # Numba loads many lasting objects, which the collector would walk again and again
    try:
        sys.exit(ligate(without_payer_value(sys.argv[1:]), standalone_mode=False))
    except click.ClickException as error:
        error.show(shown := io.StringIO())
        click.echo(redact(shown.getvalue()), err=True, nl=False)
        sys.exit(error.exit_code)
    except click.Abort as error:
        stop = signal.SIGTERM if isinstance(error.__cause__, _Terminated) else signal.SIGINT
        _fail(f"interrupted by {stop.name}", error.__cause__, 128 + stop)
    except (LigateError, OSError, UnicodeEncodeError) as error:
        _fail(_describe(error), error, 1)
    finally:
        gc.freeze()  # and once more at exit


class _Terminated(KeyboardInterrupt):
    """A scheduler or a spot reclaim asks the command to stop. It ends as after Ctrl-C."""


def _terminate(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # It often comes twice, and must not cut the clean-up short.
    raise _Terminated


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, UnicodeEncodeError):
        text = redact(error.object[: error.end])[-60:]  # Once it is cut, a signed URL would not be recognised.
        return f"{text!a} cannot be written in {error.encoding}: use UTF-8, in your files and as the locale"
    return str(error)


def _fail(message: str, error: BaseException | None, code: int) -> None:
    click.echo("\n".join([f"ligate: {redact(message)}", *getattr(error, "__notes__", [])]), err=True)
    sys.exit(code)
