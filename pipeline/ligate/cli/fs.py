"""`ligate fs`: files in a store, manifests included."""

import errno
import functools
import glob
import sys
import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import click

import ligate_fs
from ligate.cli.storage import with_storage_options
from ligate_fs import paths
from ligate_fs.errors import InputError, LigateError, path_error

if TYPE_CHECKING:
    from ligate_fs.fsspec_api.shell import Shell
    from ligate_fs.objects.entries import Entry

T = TypeVar("T")

_URLS = click.argument("urls", nargs=-1, required=True)
_SOURCES = click.argument("sources", nargs=-1, required=True)
_RECURSIVE = click.option("-r", "-R", "--recursive", is_flag=True, help="Take directories with all that is in them.")
_BLOCK = 8 << 20


@click.group()
def fs() -> None:
    """List, read, copy, move, remove and concatenate files in s3:// and gs:// buckets."""


def _with_shell(command: Callable[..., None]) -> Callable[..., None]:
    """Give the command the storage flags, and a Shell that follows them. It is imported late, for a quick --help."""

    @functools.wraps(command)
    def opened(storage_options: dict[str, Any] | None, **arguments: Any) -> None:
        from ligate_fs.fsspec_api.shell import Shell

        command(Shell(storage_options), **arguments)

    return with_storage_options(opened)


def _run(work: Coroutine[Any, Any, T]) -> T:
    from ligate_fs.loop import run

    return run(work)


@contextmanager
def _progress(description: str, total: int | None = None) -> Iterator[Callable[[int], object]]:
    if not sys.stderr.isatty():
        yield lambda size: None
        return
    from rich import console, progress

    columns = (description, progress.BarColumn(), progress.DownloadColumn(), progress.TransferSpeedColumn())
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=total)
        yield lambda size: bar.advance(task, size)


def _in_buckets(urls: Sequence[str]) -> Sequence[str]:
    for url, path in zip(urls, map(paths.from_url, urls)):
        if paths.is_local(path) or paths.is_read_only(path):
            raise InputError(f"{url}: this command takes s3://, gs:// or ligate:// paths")
    return urls


def _expand(shell: "Shell", urls: Sequence[str]) -> list[str]:
    return [paths.to_url(entry.path) for entry in _run(shell.matches(urls))]


def _line(entry: "Entry", long: bool = False) -> str:
    name = paths.shown(paths.to_url(entry.path)) + ("/" if entry.is_directory else "")
    name = name if name.isprintable() else ascii(name)
    if not long:
        return f"{name}\n"
    when = "" if entry.is_directory else time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(entry.mtime))
    kind = {"object": "file", "pending": "file", "deferred": "manifest"}.get(entry.kind, entry.kind)
    return f"{kind:9} {entry.size:>14} {when:19} {name}\n"


@fs.command()
@_URLS
@click.option("-l", "--long", is_flag=True, help="Show kind, size in bytes and time (UTC).")
@_RECURSIVE
@_with_shell
def ls(shell: "Shell", urls: Sequence[str], long: bool, recursive: bool) -> None:
    """List files."""
    for entry in _run(shell.matches(urls)):
        found = _run(shell.files(entry) if recursive else shell.children(entry)) if entry.is_directory else [entry]
        sys.stdout.write("".join(_line(one, long) for one in found))
    sys.stdout.flush()


@fs.command()
@_URLS
@_with_shell
def du(shell: "Shell", urls: Sequence[str]) -> None:
    """Show the bytes and the number of files under each path."""
    for entry in _run(shell.matches(urls)):
        files = _run(shell.files(entry))
        click.echo(f"{sum(file.size for file in files):>14} {len(files):>9} {_line(entry)}", nl=False)


@fs.command()
@_URLS
@_with_shell
def mkdir(shell: "Shell", urls: Sequence[str]) -> None:
    """Make buckets, or lasting empty directories in them."""
    for url in _in_buckets(urls):
        shell.fs.makedirs(url, exist_ok=True) if paths.is_bucket(paths.from_url(url)) else shell.fs.touch(url + "/")


@fs.command()
@_URLS
@_with_shell
def cat(shell: "Shell", urls: Sequence[str]) -> None:
    """Write files to standard output."""
    from ligate_fs.objects.streams import InputStream

    for source in ligate_fs.open_sources(_expand(shell, urls), shell.fs.storage_options):
        with InputStream(source) as stream:
            while block := stream.read(_BLOCK):
                sys.stdout.buffer.write(block)
    sys.stdout.buffer.flush()


@fs.command()
@_SOURCES
@click.argument("destination")
@_RECURSIVE
@_with_shell
def cp(shell: "Shell", sources: Sequence[str], destination: str, recursive: bool) -> None:
    """Copy files to, from, within or between stores. The copy of a manifest is a plain file."""
    files = _run(shell.copies(sources, destination, recursive))
    with _progress("copying", sum(file.size for file, _ in files)) as advance:
        _run(shell.copy(files, advance))


@fs.command()
@_SOURCES
@click.argument("destination")
@click.option("-r", "-R", "--recursive", is_flag=True, hidden=True, expose_value=False)
@_with_shell
def mv(shell: "Shell", sources: Sequence[str], destination: str) -> None:
    """Move files or trees. After an interruption, run the same command again."""
    with _progress("moving") as advance:
        _run(shell.move(sources, destination, advance))


@fs.command()
@_URLS
@_RECURSIVE
@_with_shell
def rm(shell: "Shell", urls: Sequence[str], recursive: bool) -> None:
    """Remove files from a store, with the pieces and unfinished uploads that belong to them."""
    shell.fs.rm(_expand(shell, _in_buckets(urls)), recursive)


@fs.command()
@click.argument("target")
@_SOURCES
@click.option("--strategy", "--join", type=click.Choice(["copy", "manifest"]), default="copy", show_default=True)
@click.option("--keep", is_flag=True, help="Write TARGET from the sources alone, replacing it, and keep the sources.")
@_with_shell
def concat(shell: "Shell", target: str, sources: Sequence[str], strategy: str, keep: bool) -> None:
    """Append SOURCES to TARGET and remove them, as Hadoop does. A pattern's matches are taken in name order."""
    target, *sources = (paths.to_url(paths.from_url(url)) for url in _in_buckets([target, *sources]))
    named = []
    for url in sources:
        named += [match for match in _expand(shell, [url]) if match != target] if glob.has_magic(url) else [url]
    if not keep and not shell.fs.exists(target):
        raise path_error(errno.ENOENT, target, "concat appends to an existing file; --keep makes a new one")
    with _progress("concatenating") as advance:
        (shell.fs.merge if keep else shell.fs.concat)(target, named, strategy, progress=advance)


@fs.command()
@_URLS
@_with_shell
def materialize(shell: "Shell", urls: Sequence[str]) -> None:
    """Turn manifests into plain objects, which any client reads."""
    for entry in _run(shell.matches(_in_buckets(urls))):
        with _progress("copying", entry.size) as advance:
            shell.fs.materialize(paths.to_url(entry.path), advance)


@fs.command()
@click.argument("url")
@with_storage_options
def check(url: str, storage_options: dict[str, Any] | None) -> None:
    """Try everything that ligate needs of the store at URL, in a scratch folder that is then removed."""
    from ligate_fs.operations.check import check_store

    findings = check_store(url, storage_options)
    click.echo("\n".join(map(str, findings)))
    if failed := [one for one in findings if one.is_fatal]:
        raise LigateError(f"{paths.shown(url)}: {len(failed)} of {len(findings)} checks failed")


@fs.command()
@click.argument("url")
@click.option("-y", "--yes", is_flag=True, help="Clear the expired work without asking.")
@click.option("-n", "--dry-run", is_flag=True, help="Only show it.")
@click.option("--older-than", type=click.FloatRange(min=0), metavar="SECONDS", help="Take leases to be this long.")
@_with_shell
def gc(shell: "Shell", url: str, yes: bool, dry_run: bool, older_than: float | None) -> None:
    """Show the unfinished work under a folder, and clear that whose lease has expired."""
    from ligate_fs.operations import garbage

    found = _run(garbage.find(shell.store, paths.from_url(url), older_than))
    for item in found:
        verdict = "clear" if item.expired else "keep"
        click.echo(f"{verdict:5} {item.kind:7} idle {item.idle_seconds:>7.0f} s {item.staged_bytes:>15,} B  {item.url}")
    expired = sum(item.expired for item in found)
    if not expired:
        click.echo("Nothing to clear.", err=True)
    elif not dry_run and (yes or (sys.stdin.isatty() and click.confirm(f"Clear {expired}?", err=True))):
        click.echo(f"Cleared {len(_run(garbage.clear(shell.store, found, older_than)))}.", err=True)
    else:
        click.echo(f"Nothing was changed. Add --yes to clear {expired}.", err=True)
