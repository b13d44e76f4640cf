"""Checks that the host's folders depend one way, that the host names no wire protocol, and that
plugins include nothing of the host. Prints each breach, and fails if there is one."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HOST = ROOT / "host"
LAYERS = re.findall(r"^subdir\('(\w+)'\)", (HOST / "meson.build").read_text(), re.MULTILINE)

# The folder behind each of the host's public headers.
PUBLIC_HEADERS = {
    "parse.h": "names",
    "registry.h": "systopics",
    "store.h": "store",
    "server.h": "server",
    "testkit.h": "server",
}

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
PROTOCOL = re.compile("kafka|mqtt", re.IGNORECASE)


def source_lines(folder: Path) -> Iterator[tuple[Path, int, str]]:
    for path in sorted(folder.rglob("*")):
        if path.suffix in (".c", ".h", ".cpp"):
            for number, line in enumerate(path.read_text().splitlines(), 1):
                yield path, number, line


def layer_of(path: Path) -> int:
    folder = path.relative_to(HOST).parts[0]
    return LAYERS.index(PUBLIC_HEADERS[path.name] if folder == "include" else folder)


def included_host_file(source: Path, line: str) -> Path | None:
    """The file of the host that `line` includes, if it does."""
    if not (include := INCLUDE.match(line)):
        return None
    for folder in (source.parent, ROOT / source.relative_to(ROOT).parts[0], HOST, HOST / "include"):
        path = (folder / include[1]).resolve()
        if path.is_file():
            return path if path.is_relative_to(HOST) else None
    return None


def breaches() -> Iterator[tuple[Path, int, str]]:
    for path, number, line in source_lines(HOST):
        included = included_host_file(path, line)
        if included and layer_of(included) > layer_of(path):
            yield path, number, f"includes {LAYERS[layer_of(included)]}, which is built on it"
        if PROTOCOL.search(line):
            yield path, number, "names a wire protocol"
    for folder in ("plugin-api", "plugins"):
        for path, number, line in source_lines(ROOT / folder):
            included = included_host_file(path, line)
            if included and (path.name, included.name) != ("test.c", "testkit.h"):
                yield path, number, f"includes {included.relative_to(ROOT)}"


if __name__ == "__main__":
    found = [f"{path.relative_to(ROOT)}:{number}: {what}" for path, number, what in breaches()]
    sys.exit("\n".join(found) or None)
