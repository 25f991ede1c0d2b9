import pytest
from compat.package import Package


@pytest.fixture(scope="session")
def package(shared_folder):
    return Package(shared_folder)
