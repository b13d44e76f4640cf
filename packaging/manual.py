#!/usr/bin/env python3
"""manual.py PLERION TEMPLATE DATADIR prints the man page, with the commands and options that
PLERION's own help gives."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

# argp puts a term's description beside it, or under it if the term is long.
TERM = re.compile(r"^ {2,6}([a-z][a-z-]* [a-z]+|(?:-., )?\S+)\s+(\S.*)$", re.MULTILINE)


def output_of(*command: str) -> str:
    unwrapped = {"ARGP_HELP_FMT": "rmargin=1000", "LC_ALL": "C"}
    return subprocess.check_output(command, text=True, env=os.environ | unwrapped)


def terms(plerion: str, command: str = "") -> dict[str, str]:
    """What a command's help lists, each with its description."""
    return dict(TERM.findall(output_of(plerion, *command.split(), "--help")))


def commands(plerion: str) -> list[str]:
    return [term for term in terms(plerion) if not term.startswith("-")]


def escaped(text: str) -> str:
    return r"\&" + text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")


def describe_terms(listed: dict[str, str]) -> Iterator[str]:
    for term, description in listed.items():
        yield f".TP\n\\fB{escaped(term)}\\fR\n{escaped(description)}"


def describe_commands(plerion: str, common: dict[str, str]) -> Iterator[str]:
    for command in commands(plerion):
        text = output_of(plerion, *command.split(), "--help")
        usage, summary, *_ = text.splitlines()
        heading = usage.removeprefix("Usage: plerion ").replace(" [OPTION...]", "").strip()
        yield f".SS {escaped(heading)}\n{escaped(summary)}."
        yield from describe_terms({k: v for k, v in TERM.findall(text) if k not in common})


def main(plerion: str, template: str, datadir: str) -> None:
    common = {term: text for term, text in terms(plerion).items() if term.startswith("-")}
    parts = {
        "version": output_of(plerion, "--version").strip(),
        "datadir": escaped(datadir),
        "options": "\n".join(describe_terms(common)),
        "commands": "\n".join(describe_commands(plerion, common)),
    }
    sys.stdout.write(re.sub(r"@(\w+)@", lambda name: parts[name[1]], Path(template).read_text()))


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]), *sys.argv[2:])
