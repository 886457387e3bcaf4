import pytest


@pytest.fixture(autouse=True)
def general_tier(monkeypatch):
    monkeypatch.setenv("TANGENTIAL_TIER", "general")
