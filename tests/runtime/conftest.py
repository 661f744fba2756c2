import pytest

from tests.support.null_host import NullHost, build_driver
from tests.support.programs import Program


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    return build_driver(tmp_path_factory.mktemp("nullgpu"))


@pytest.fixture
def host(driver, tmp_path):
    return NullHost(driver, tmp_path)


@pytest.fixture
def one_step(tmp_path):
    """A crashed capture. Events 4, 5 and 6 launch fill, gather and scale."""
    calls = Program()
    calls.step()
    return calls.write(tmp_path / "capture.hrr")
