"""Apache Pulsar's Java client and admin client. The checks themselves are in java-pulsar/."""

import itertools
import re
import subprocess
from pathlib import Path

import pytest
from toolchains import pulsar_connections, pulsar_host, reloading, run, urls

pytestmark = [pytest.mark.toolchains, pytest.mark.timeout(600)]

PROJECT = Path(__file__).parent / "java-pulsar"


def checks_of(group):
    return re.findall(
        r"^    public void (\w+)\(\)", (PROJECT / f"{group}.java").read_text(), re.MULTILINE
    )


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with pulsar_host(tmp_path_factory.mktemp("host")) as started:
        yield started


@pytest.fixture(scope="module")
def java(host, tmp_path_factory):
    """java(group, check) runs one check, in a new namespace."""
    folder = tmp_path_factory.mktemp("java-pulsar")
    fetch = "dependency:copy-dependencies", f"-DoutputDirectory={folder}"
    run("mvn", "--batch-mode", "--quiet", "--file", PROJECT, *fetch)
    path = f"{folder}:{folder}/*"
    run("javac", "-encoding", "UTF-8", "-cp", path, "-d", folder, *PROJECT.glob("*.java"))

    command = ["java", "-XX:TieredStopAtLevel=1", "-cp", path, "Checks", *urls(host)]
    numbers = itertools.count()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as jvm:

        def check(group, name, cluster=""):
            namespace = f"public/{cluster}n{next(numbers)}"
            host.call("namespace.create", namespace=namespace)
            print(group, name, namespace, file=jvm.stdin, flush=True)
            assert jvm.stdout.readline() == "passed\n"

        try:
            assert jvm.stdout.readline() == "ready\n"
            yield check
        finally:
            jvm.kill()


@pytest.mark.parametrize("check", checks_of("Messaging"))
def test_messaging_works_and_keeps_its_connection_through_reloads(host, java, check):
    java("Messaging", check)
    before = pulsar_connections(host)
    with reloading(host):
        java("Messaging", check)
    assert pulsar_connections(host) == before


@pytest.mark.parametrize("cluster", ["", "standalone/"], ids=["new", "old"])
@pytest.mark.parametrize("check", checks_of("Administration"))
def test_administration(java, check, cluster):
    java("Administration", check, cluster)
