import pytest
from support.llm import Provider


@pytest.fixture
def provider(origins):
    return origins.add(Provider, "api.test")
