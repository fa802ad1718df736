import pytest

from tests.support.command import kongtui
from tests.support.gateways import BackgroundFleet
from tests.support.kube import kube

__all__ = ["kongtui", "kube"]


@pytest.fixture
def fleet(kongtui):
    """Three DB-less gateways, which `kongtui` is pointed at."""
    with BackgroundFleet("3.9", "3.9", "3.4") as fleet:
        kongtui.at(fleet.urls)
        yield fleet


@pytest.fixture
def file(tmp_path):
    return tmp_path / "kong.yaml"
