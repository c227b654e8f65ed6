import pytest
from memory_contract import MemoryContract


class TestSQLite(MemoryContract):
    @pytest.fixture
    def store(self):
        return None
