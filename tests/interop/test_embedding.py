"""libplerion as an embedder meets it: installed under some prefix, through pkg-config."""

import json
import os
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager

import harness
import pytest
from example_client import LineClient
from harness import ANY_PORT, BUILD, ROOT, TIMEOUT, plugin_file


def output_of(*command, **options):
    return subprocess.check_output([str(word) for word in command], text=True, **options)


def build_option(name):
    options = json.loads((BUILD / "meson-info" / "intro-buildoptions.json").read_text())
    return next(option["value"] for option in options if option["name"] == name)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation, in another place than the one that it was built for."""
    stage = tmp_path_factory.mktemp("stage")
    output_of("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", stage)
    return stage / build_option("prefix").lstrip("/")


@pytest.fixture(scope="module")
def libdir(prefix):
    return prefix / build_option("libdir")


@pytest.fixture(scope="module")
def example(prefix, libdir):
    """Compiles one of examples/ against the installation, and gives the program."""
    flags = output_of(
        *("pkg-config", f"--define-variable=prefix={prefix}", "--cflags", "--libs", "plerion"),
        env=os.environ | {"PKG_CONFIG_PATH": str(libdir / "pkgconfig")},
    ).split()
    if (sanitizers := build_option("b_sanitize")) != "none":
        flags.append(f"-fsanitize={sanitizers}")

    def build(name):
        source = ROOT / "examples" / f"{name}.c"
        output_of("cc", source, "-o", prefix / name, *flags, f"-Wl,-rpath,{libdir}")
        return prefix / name

    return build


@contextmanager
def running(*command):
    """The block must make the program end, and it must end well."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, bufsize=1, **pipes) as process:
        try:
            yield process
            assert process.wait(TIMEOUT) == 0, process.stderr.read()
        finally:
            process.kill()


def connect(status):
    name, _, port = json.loads(status)["listeners"][0]["address"].rpartition(":")
    return LineClient(socket.create_connection((name, int(port)), TIMEOUT))


def symbols(libdir, *options):
    listed = output_of("nm", "--format=just-symbols", *options, libdir / "libplerion.so")
    return {line.partition("@")[0] for line in listed.split()}


def test_the_library_exports_what_its_headers_declare(libdir):
    headers = "".join(path.read_text() for path in (ROOT / "host/include/plerion").iterdir())
    declared = set(re.findall(r"^PLR_EXPORT [^(]*\b(\w+)\(", headers, re.MULTILINE))
    assert symbols(libdir, "--dynamic", "--defined-only") == declared | {"PLERION_1"}
    assert "soname: [libplerion.so.1]" in output_of("readelf", "-d", libdir / "libplerion.so")


def test_the_library_cannot_exit_print_or_handle_signals(libdir):
    forbidden = re.compile(
        r"_?_?(exit|Exit|abort|assert_fail|stdout|stderr|v?printf(_chk)?|puts|perror|v?syslog|"
        r"signal|sigaction|uv_signal_start|uv_spawn|uv_default_loop|setenv|setlocale|chdir|umask)"
    )
    used = symbols(libdir, "--dynamic", "--undefined-only")
    assert "dlopen" in used
    assert set(filter(forbidden.fullmatch, used)) == set()


def test_the_library_has_no_writable_globals(libdir):
    table = output_of("objdump", "--syms", libdir / "libplerion.so")
    writable = set(re.findall(r" \.t?(?:data|bss)\t\S+\s+(?:\.hidden )?(\S+)", table))
    assert writable, "the toolchain's own should show"
    assert {name for name in writable if not re.match(r"__|\.|completed\.", name)} == set()


def test_the_installed_command_finds_its_plugins(prefix, libdir, start_host, monkeypatch):
    link = prefix.parent / "linked-plerion"
    link.symlink_to(prefix / "bin" / "plerion")
    monkeypatch.setattr(harness, "PLERION", link)
    host = start_host(["example"])
    host.run("plugin", "reload", "example")
    assert host.plugin("example")["file"] == str(libdir / "plerion/plugins/example.so")


def test_the_registry_works_with_no_host(example):
    said = output_of(example("registry"), "orders", "acme/shop/__audit_1", "__change_events", "a/b")
    assert sorted(line.partition(": ")[0] for line in said.splitlines()) == [
        '"a/b" is not a topic name',
        "persistent://acme/shop/__audit_1 belongs to auditor",
        "persistent://public/default/__change_events belongs to host",
        "persistent://public/default/orders belongs to clients",
    ]


def test_a_program_hosts_the_handlers_of_a_folder(example, tmp_path):
    handlers = tmp_path / "handlers"
    handlers.mkdir()
    shutil.copy(plugin_file("example"), handlers)
    with running(
        example("host"), tmp_path / "data", handlers, f"example.listen={ANY_PORT}"
    ) as host:

        def call(line):
            print(line, file=host.stdin)
            return host.stdout.readline()

        with connect(call("status")) as client:
            assert client.ask("SET a 1") == "OK"
            assert json.loads(call('plugin.reload {"plugin": "example"}'))["generation"] == 2
            assert client.ask("GET a") == "VALUE 1"
        assert call("nonsense").startswith("unsupported: ")
        host.stdin.close()


def test_a_program_brings_its_own_store(example):
    with running(example("store"), "host.plugins=example", f"example.listen={ANY_PORT}") as host:
        with connect(host.stderr.readline()) as client:
            assert client.ask("SET a small") == "OK"
            assert "bytes are left" in client.ask("SET a " + "large" * 1000)
            assert client.ask("GET a") == "VALUE small"
            assert client.ask("SET a again") == "OK"
        host.terminate()
