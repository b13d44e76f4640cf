"""Apache Pulsar's Go client and its pulsaradmin. The tests themselves are in go/.

The client needs the Go of go/go.mod, which `./dev test --all` fetches if need be.
"""

import itertools
import re
from pathlib import Path

import pytest
from toolchains import pulsar_host, reloading, run, urls

pytestmark = [pytest.mark.toolchains, pytest.mark.timeout(600)]

PROJECT = Path(__file__).parent / "go"


def names_in(file):
    return re.findall(r"^func (Test\w+)", (PROJECT / file).read_text(), re.MULTILINE)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with pulsar_host(tmp_path_factory.mktemp("host")) as started:
        yield started


@pytest.fixture(scope="module")
def go(host, tmp_path_factory):
    """go(name) runs one test, in a new namespace."""
    program = tmp_path_factory.mktemp("go") / "interop"
    run("go", "test", "-c", "-o", program, cwd=PROJECT)
    numbers = itertools.count()

    def run_test(name, cluster=""):
        namespace = f"public/{cluster}n{next(numbers)}"
        host.call("namespace.create", namespace=namespace)
        service, admin = urls(host)
        variables = {"PULSAR_URL": service, "ADMIN_URL": admin, "NAMESPACE": namespace}
        printed = run(program, "-test.v", f"-test.run=^{name}$", "-test.timeout=1m", env=variables)
        assert f"--- PASS: {name} " in printed

    return run_test


@pytest.mark.parametrize("cluster", ["", "standalone/"], ids=["new", "old"])
@pytest.mark.parametrize("name", names_in("messaging_test.go"))
def test_messaging_through_reloads(host, go, name, cluster):
    with reloading(host):
        go(name, cluster)


@pytest.mark.parametrize("name", names_in("admin_test.go"))
def test_administration(go, name):
    go(name)
