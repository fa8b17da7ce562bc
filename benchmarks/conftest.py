import re

import pytest

from benchmarks.workload import families


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--family", help="a module of benchmarks/workloads")
    parser.addoption("--library", help="the one package that this process may time")
    parser.addoption("--workloads", default="", help="a regular expression for their names")
    parser.addoption("--records", help="the file to append a JSON line to for each measurement")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    option = metafunc.config.getoption
    cases = [
        pytest.param(workload, contender, id=f"{workload.name}: {contender}")
        for workload in families()[option("family")].WORKLOADS
        for contender in workload.contenders
        if contender.split()[0] == option("library")
        and re.search(option("workloads"), workload.name)
    ]
    metafunc.parametrize(("workload", "contender"), cases)
