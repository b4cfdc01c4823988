"""`ligate fs`: files in a store, manifests included."""

import errno
import glob
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

import ligate_fs
from ligate_fs import paths
from ligate_fs.errors import InputError, path_error

_RECURSIVE = click.option("-r", "-R", "--recursive", is_flag=True, help="Take directories with all that is in them.")
_BLOCK = 8 << 20


@click.group()
def fs() -> None:
    """List, read, copy, move, remove and join files. The store is chosen by the usual AWS settings."""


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


def _matches(url: str) -> dict[str, dict[str, Any]]:
    """The paths that an argument names, with their details: itself if it exists, or else its matches as a pattern."""
    filesystem, path = ligate_fs.resolve(url)
    try:
        return {path: filesystem.info(path)}
    except FileNotFoundError:
        if glob.has_magic(path) and (matches := filesystem.glob(path, detail=True)):
            return dict(sorted(matches.items()))
        raise


def _expand(url: str) -> list[str]:
    return list(_matches(url))


def _is_file(info: dict[str, Any]) -> bool:
    return not (Path(info["name"]).is_dir() if paths.is_local(info["name"]) else info["type"] == "directory")


def _files(info: dict[str, Any]) -> list[dict[str, Any]]:
    """The file itself, or all that lie below a directory."""
    return [info] if _is_file(info) else list(_filesystem(info["name"]).find(info["name"], detail=True).values())


def _in_store(url: str) -> tuple[Any, str]:
    filesystem, path = ligate_fs.resolve(url)
    if paths.is_local(path):
        raise InputError(f"{url}: this command takes s3:// or ligate:// paths")
    return filesystem, path


def _filesystem(path: str) -> Any:
    return ligate_fs.resolve(paths.to_url(path))[0]


@fs.command()
@click.argument("urls", nargs=-1, required=True)
@click.option("-l", "--long", is_flag=True, help="Show kind, size in bytes and time (UTC).")
@_RECURSIVE
def ls(urls: Sequence[str], long: bool, recursive: bool) -> None:
    """List files."""
    for path, info in (match for url in urls for match in _matches(url).items()):
        found = _files(info) if recursive or _is_file(info) else _filesystem(path).ls(path, detail=True)
        sys.stdout.write("".join(_line(info, long) for info in sorted(found, key=lambda info: info["name"])))
    sys.stdout.flush()


@fs.command()
@click.argument("urls", nargs=-1, required=True)
def du(urls: Sequence[str]) -> None:
    """Show the bytes and the number of files under each path."""
    for info in (info for url in urls for info in _matches(url).values()):
        files = _files(info)
        click.echo(f"{sum(file['size'] for file in files):>14} {len(files):>9} {_line(info, False)}", nl=False)


@fs.command()
@click.argument("urls", nargs=-1, required=True)
def mkdir(urls: Sequence[str]) -> None:
    """Make buckets, or lasting empty directories in them."""
    for url in urls:
        filesystem, path = _in_store(url)
        filesystem.makedirs(path, exist_ok=True) if paths.is_bucket(path) else filesystem.touch(path + "/")


def _line(info: dict[str, Any], long: bool) -> str:
    name = paths.to_url(info["name"]) + ("/" if info["type"] == "directory" else "")
    name = name if name.isprintable() else ascii(name)
    if not long:
        return f"{name}\n"
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(info["mtime"])) if "mtime" in info else ""
    return f"{'manifest' if info.get('manifest') else info['type']:9} {info['size']:>14} {when:19} {name}\n"


@fs.command()
@click.argument("urls", nargs=-1, required=True)
def cat(urls: Sequence[str]) -> None:
    """Write files to standard output."""
    from ligate_fs.objects.streams import InputStream

    for source in ligate_fs.open_sources([paths.to_url(path) for url in urls for path in _expand(url)]):
        with InputStream(source) as stream:
            while block := stream.read(_BLOCK):
                sys.stdout.buffer.write(block)
    sys.stdout.buffer.flush()


def _real(path: str) -> str:
    return os.path.realpath(path) if paths.is_local(path) else path


def _placements(urls: Sequence[str], destination: str, recursive: bool) -> dict[str, dict[str, Any]]:
    """Each source's details under the path that it gets, by the rules of cp."""
    if destination == "-":
        raise InputError("to write to standard output, use `ligate fs cat`")
    sources = {path: info for url in urls for path, info in _matches(url).items()}
    filesystem, target = ligate_fs.resolve(destination)
    into = destination.endswith("/") or filesystem.isdir(target)
    if into and filesystem.isfile(target):
        raise path_error(errno.ENOTDIR, destination)
    if len(sources) > 1 and not into:
        raise InputError(f"{destination}: several sources need a directory; end its name with /")
    placed: dict[str, dict[str, Any]] = {}
    for source, info in sources.items():
        path = f"{target}/{paths.name(source)}" if into else target
        if not (recursive or _is_file(info)):
            raise path_error(errno.EISDIR, paths.to_url(source), "this is a directory; add -r")
        if paths.is_within(_real(path), _real(source)):
            raise InputError(f"{paths.to_url(source)}: the destination is the source itself, or lies inside it")
        if path in placed:
            raise InputError(f"{paths.to_url(source)} and {paths.to_url(placed[path]['name'])} would get the same name")
        placed[path] = {**info, "name": source}
    return placed


def _copy(placed: dict[str, dict[str, Any]], move: bool = False) -> None:
    from ligate_fs.loop import run
    from ligate_fs.operations import transfers
    from ligate_fs.stores import local
    from ligate_fs.stores.settings import Settings

    pairs, total = [], 0
    for target, source in placed.items():
        for info in _files(source):
            name, tail = info["name"], info["name"][len(source["name"]) :]
            if {".", ".."} & {paths.name(source["name"]), *tail.split("/")}:
                raise InputError(f"{paths.to_url(name)}: this name would lead out of the destination")
            if not _is_file(info):
                raise InputError(f"{name} is a link to a folder, which is not followed; nothing was copied")
            if paths.is_local(name) and _real(target + tail) == _real(name):
                raise InputError(f"{name} and {target + tail} are the same file")
            pairs.append((name, target + tail))
            total += info["size"]
    with _progress("moving" if move else "copying", total) as advance:
        run(transfers.copy_files(pairs, Settings.parse(None), advance, move))
    if move:
        for name in filter(paths.is_local, dict(pairs)):
            Path(name).unlink()
        for name in filter(paths.is_local, (source["name"] for source in placed.values())):
            local.remove_empty_folders(name)


@fs.command()
@click.argument("sources", nargs=-1, required=True)
@click.argument("destination")
@_RECURSIVE
def cp(sources: Sequence[str], destination: str, recursive: bool) -> None:
    """Copy files to, from or within the store. The copy of a manifest is a plain file."""
    _copy(_placements(sources, destination, recursive))


@fs.command()
@click.argument("sources", nargs=-1, required=True)
@click.argument("destination")
@click.option("-r", "-R", "--recursive", is_flag=True, hidden=True)
def mv(sources: Sequence[str], destination: str, recursive: bool) -> None:
    """Move files or trees. After an interruption, run the same command again."""
    placed = _placements(sources, destination, recursive=True)
    renamed = {
        target: info["name"]
        for target, info in placed.items()
        if not (paths.is_local(target) or paths.is_local(info["name"])) and (len(placed) == 1 or not _is_file(info))
    }
    # Many files move as one batch, and so does whatever enters or leaves the store.
    _copy({target: info for target, info in placed.items() if target not in renamed}, move=True)
    # The store's own rename is given what was asked, since that is how it finds its earlier work.
    asked = paths.from_url(destination)
    with _progress("moving") as advance:
        for target, source in renamed.items():
            filesystem = _filesystem(source)
            filesystem.mv_file(source, asked if filesystem.isdir(asked) else target, progress=advance)


@fs.command()
@click.argument("urls", nargs=-1, required=True)
@_RECURSIVE
def rm(urls: Sequence[str], recursive: bool) -> None:
    """Remove files from the store, with the pieces and unfinished uploads that belong to them."""
    filesystem = [_in_store(url)[0] for url in urls][-1]
    filesystem.rm_literal([path for url in urls for path in _expand(url)], recursive)


@fs.command()
@click.argument("target")
@click.argument("sources", nargs=-1, required=True)
@click.option("--strategy", "--join", type=click.Choice(["copy", "manifest"]), default="copy", show_default=True)
@click.option("--keep", is_flag=True, help="Write TARGET from the sources alone, replacing it, and keep the sources.")
def concat(target: str, sources: Sequence[str], strategy: str, keep: bool) -> None:
    """Append SOURCES to TARGET and remove them, as Hadoop does. A pattern's matches are taken in name order."""
    filesystem, path = _in_store(target)
    named = []
    for url in sources:
        named += [match for match in _expand(url) if match != path] if glob.has_magic(url) else [paths.from_url(url)]
    if local := next(filter(paths.is_local, named), None):
        _in_store(local)
    if not keep and not filesystem.exists(path):
        raise path_error(errno.ENOENT, target, "concat appends to an existing file; --keep makes a new one")
    with _progress("joining") as advance:
        (filesystem.merge if keep else filesystem.concat)(path, named, strategy, progress=advance)


@fs.command()
@click.argument("urls", nargs=-1, required=True)
def materialize(urls: Sequence[str]) -> None:
    """Turn manifests into plain objects, which any S3 client reads."""
    for url in urls:
        filesystem, _ = _in_store(url)
        for path in _expand(url):
            with _progress("copying", filesystem.size(path)) as advance:
                filesystem.materialize(path, advance)


@fs.command()
@click.argument("url")
@click.option("-y", "--yes", is_flag=True, help="Clear the expired work without asking.")
@click.option("-n", "--dry-run", is_flag=True, help="Only show it.")
@click.option("--older-than", type=click.FloatRange(min=0), metavar="SECONDS", help="Take leases to be this long.")
def gc(url: str, yes: bool, dry_run: bool, older_than: float | None) -> None:
    """Show the unfinished work under a folder, and clear that whose lease has expired."""
    from ligate_fs.loop import run
    from ligate_fs.operations import garbage
    from ligate_fs.stores.settings import Settings
    from ligate_fs.stores.store import store_for

    path = paths.from_url(url)
    store = store_for(path, Settings.parse(None))
    found = run(garbage.find(store, path, older_than))
    for item in found:
        verdict = "clear" if item.expired else "keep"
        click.echo(f"{verdict:5} {item.kind:7} idle {item.idle_seconds:>7.0f} s {item.staged_bytes:>15,} B  {item.url}")
    expired = sum(item.expired for item in found)
    if not expired:
        click.echo("Nothing to clear.", err=True)
    elif not dry_run and (yes or (sys.stdin.isatty() and click.confirm(f"Clear {expired}?", err=True))):
        click.echo(f"Cleared {len(run(garbage.clear(store, found, older_than)))}.", err=True)
    else:
        click.echo(f"Nothing was changed. Add --yes to clear {expired}.", err=True)
