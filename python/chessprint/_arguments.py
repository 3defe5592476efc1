"""From what callers give to what the native module takes."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import IO, Any, TypeAlias

from . import _native
from ._errors import UsageError

Path: TypeAlias = str | os.PathLike[str]
# Files, folders, datasets, URLs, "lichess:2013-01" and the rest, as on the command line.
Sources: TypeAlias = Path | Iterable[Path]
# Sources, or the content of one file of games, as bytes or as an open file.
Games: TypeAlias = Sources | bytes | bytearray | memoryview | IO[str] | IO[bytes]
# By their dotted keys, such as {"train.steps": 100}, or by section. Or the path of a TOML file, as for --config.
Settings: TypeAlias = Mapping[str, object] | Path | None
# Is given a stage's name, how much of it is done, and how much there is if that is known.
OnProgress: TypeAlias = Callable[[str, int, int | None], object] | None
# What a command prints as one line with --json.
Line: TypeAlias = dict[str, Any]

MAX_COUNT = 2**32 - 1


def options(
    settings: Settings = None, shorthands: Mapping[str, object] | None = None, on_progress: OnProgress = None
) -> _native.Options:
    """`shorthands` are settings that keywords stand for. They win, unless they are None."""
    config = None
    if isinstance(settings, str | os.PathLike):
        config = settings
        settings = None
    return _native.Options(config, [*dotted(settings or {}), *dotted(shorthands or {})], on_progress)


def snapshot(settings: Settings) -> Settings:
    """A copy that does not follow later changes to the caller's dict, or to the working directory."""
    if isinstance(settings, str | os.PathLike):
        return os.path.abspath(settings)
    return dict(dotted(settings or {}))


def dotted(settings: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each setting as --set takes it. A dict inside a dict is a section."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from dotted(value, f"{prefix}{key}.")
        elif value is not None:
            yield prefix + key, as_text(value)


def as_text(value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    # NumPy's and PyTorch's numbers and arrays.
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, bool | list | tuple):
        return json.dumps(value, ensure_ascii=False, default=lambda number: number.tolist())
    return str(value)


def absolute(path: Path) -> str:
    path = os.fspath(path)
    return path if path.startswith("s3://") else os.path.abspath(path)


def sources(given: Sources) -> list[str]:
    if isinstance(given, str | os.PathLike):
        given = [given]
    paths = [os.fspath(source) for source in given]
    if any("\n" in path for path in paths):
        raise UsageError("a str names a file or a URL: give games themselves as bytes, or as an io.StringIO")
    return paths


def games(given: Games) -> bytes | list[str]:
    if hasattr(given, "read"):
        content = given.read()
        return content.encode() if isinstance(content, str) else content
    return bytes(given) if isinstance(given, bytes | bytearray | memoryview) else sources(given)


def line(text: str) -> Line:
    parsed: Line = json.loads(text)
    return parsed


def lines(text: str) -> list[Line]:
    parsed: list[Line] = json.loads(text)
    return parsed


def at_least(name: str, value: int, least: int) -> int:
    if not least <= value <= MAX_COUNT:
        raise UsageError(f"{name} is {value}, and must be from {least} to {MAX_COUNT}")
    return value
