"""The public headers compile alone, and keep the layout that built programs rely on."""

import subprocess
import sys

import pytest
from harness import ROOT

FOLDERS = [ROOT / "plugin-api" / "include", ROOT / "host" / "include"]
INCLUDES = [
    f"#include <plerion/{header.name}>\n"
    for folder in FOLDERS
    for header in sorted(folder.glob("plerion/*.h"))
]


def assert_compiles(source, standard):
    command = ["g++", "-x", "c++"] if "++" in standard else ["gcc", "-x", "c"]
    command += [f"-std={standard}", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only"]
    command += [*(f"-I{folder}" for folder in FOLDERS), "-"]
    done = subprocess.run(command, input=source, text=True, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("standard", ["c11", "c++11", "c++20"])
def test_each_header_compiles_alone(standard):
    assert len(INCLUDES) > 20
    for include in INCLUDES:
        assert_compiles(include, standard)


def pinned_facts():
    for line in (ROOT / "tests" / "vectors" / "abi-1.txt").read_text().splitlines():
        kind, *pairs = line.split()
        for name, value in (pair.split("=") for pair in pairs if kind != "#"):
            if kind == "enum":
                yield f"{name} == {value}"
            elif name == "sizeof":
                yield f"sizeof({kind}) == {value}"
            else:
                yield f"offsetof({kind}, {name}) == {value}"


@pytest.mark.skipif(sys.maxsize < 2**32, reason="the pinned layout is that of 64-bit machines")
def test_the_first_abi_is_kept():
    checks = [f'_Static_assert({fact}, "{fact}");\n' for fact in pinned_facts()]
    assert len(checks) > 400
    assert_compiles("".join(INCLUDES + checks), "c11")
