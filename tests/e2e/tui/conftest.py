import pytest

from tests.support.kube import kube  # noqa: F401


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working directory, with none of the settings of the terminal that runs the tests."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.delenv("KONGTUI_THEME", raising=False)
    monkeypatch.setattr("tui.app.REFRESH_SECONDS", 0.08)
    return tmp_path
