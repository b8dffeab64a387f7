"""What release 0.1 wrote and offered. Its commit, 39ddc21, made all of tests/data/released: never regenerate that."""

import pytest

from harness.models.deployment import vllm_architectures


@pytest.fixture(autouse=True)
def _forget_the_stand_in_for_vllm():
    yield
    vllm_architectures.cache_clear()
