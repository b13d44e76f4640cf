"""Starting a host, rereading its settings, and stopping it."""

import signal
import socket

import pytest
from example_client import LineClient
from harness import ANY_PORT, plerion

PLUGINS = ["example"]


@pytest.fixture
def failed_start(tmp_path):
    """Gives what a host said when it would not start with these settings."""

    def start(*assignments, args=()):
        words = [
            f"--set={text}"
            for text in ("host.plugins=example", f"example.listen={ANY_PORT}", *assignments)
        ]
        return plerion("serve", "--data-dir", tmp_path / "data", *args, *words, status=1).stderr

    return start


@pytest.mark.parametrize(
    ("assignment", "reason"),
    [
        ("host.clutser=west", "unknown setting"),
        ("example.port=1", "unknown setting"),
        ("example.edge.listen=off", "unknown setting"),
        ("host.max_connections=many", "expected a whole number"),
        ("host.output_hard_bytes=2KiB", "at least host.output_soft_bytes"),
        ("host.log_level=loud", "expected error, warning, info or debug"),
        ("host.cluster=a b", "may hold only"),
        ("host.plugins=absent", "absent"),
        ("host.plugin_dir=/absent", "no such folder"),
        ("host.plugin_copy_dir=/absent", "No such file"),
        ("example.listen=7070", "is not HOST:PORT"),
        ("example.listen=127.0.0.1:65536", "is not HOST:PORT"),
        ("example.tls=true", "TLS needs host.tls_cert"),
        ("host.tls_cert=cert.pem", "it needs host.tls_key"),
        ("host.super_users=ops", "it needs host.authenticator"),
        ("host.peer_roles=west", "it needs host.authenticator"),
        ("host.anonymous_role=guest", "it needs host.authenticator"),
    ],
)
def test_a_bad_setting_stops_the_start_naming_the_key(failed_start, assignment, reason):
    said = failed_start(assignment)
    assert assignment.partition("=")[0] in said and reason in said


def test_a_fault_in_the_file_is_given_with_its_line(failed_start, tmp_path):
    file = tmp_path / "plerion.ini"
    file.write_bytes(b"\xef\xbb\xbf# mine\r\n[host]\r\n  clutser = west\r\n")
    assert f"host.clutser ({file}:3)" in failed_start(args=["--config", file])


def test_a_name_in_another_encoding_is_refused_with_its_line(failed_start, tmp_path):
    file = tmp_path / "latin-1.ini"
    file.write_bytes("[kafka.caf\xe9]\nlisten = 127.0.0.1:0\n".encode("latin-1"))
    assert f"{file}:2: a section or a key is not UTF-8" in failed_start(args=("--config", file))


def test_a_busy_port_stops_the_start_naming_the_key(failed_start):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        said = failed_start(f"example.listen=127.0.0.1:{taken.getsockname()[1]}")
    assert "example.listen" in said and "Address already in use" in said


def test_a_listener_beyond_loopback_needs_authentication_or_consent(failed_start, start_host):
    said = failed_start("example.listen=0.0.0.0:0")
    assert "example.listen" in said and "host.allow_anonymous" in said
    for consent in ({"host.allow_anonymous": True}, {"host.authenticator": "tls"}):
        host = start_host(PLUGINS, {"example.listen": "0.0.0.0:0"} | consent)
        assert host.address("example")[0] == "0.0.0.0"
        host.stop()


def test_a_misspelt_section_is_pointed_out(start_host):
    assert "[exmaple] are unused" in start_host(PLUGINS, {"exmaple.listen": "off"}).log()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_cleanly_under_load(host, number):
    with LineClient(host.connect("example")) as client:
        client.send("".join(f"SET n {n}\n" for n in range(5000)))
        assert client.receive() == "OK"
        host.signal(number)
        confirmed = len(list(iter(client.receive, "")))
    assert host.wait() == 0
    assert not (host.data_dir / "control.sock").exists()

    with LineClient(host.start().connect("example")) as client:
        assert int(client.ask("GET n").removeprefix("VALUE ")) >= confirmed


def test_a_reread_says_what_it_cannot_apply(host):
    host.settings["host.max_connections"] = 5
    host.reread()
    host.wait_for_log(
        "host.max_connections has changed, and is neither checked nor used until a restart"
    )

    host.config_file.write_text("[host\n")
    host.signal(signal.SIGHUP)
    host.wait_for_log(f"keeping the old settings: {host.config_file}:1: ")
    with LineClient(host.connect("example")) as client:
        assert client.ask("GET a") == "NONE"
