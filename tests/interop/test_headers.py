"""The public headers compile alone, as C and as C++."""

import pytest
from interfaces import compiler_complaints, includes


@pytest.mark.parametrize("standard", ["c11", "c++11", "c++20"])
def test_each_header_compiles_alone(standard):
    assert len(includes()) > 20
    for include in includes():
        assert compiler_complaints(include, standard) == ""
