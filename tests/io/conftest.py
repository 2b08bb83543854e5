import pytest

import modelkit as mk


@pytest.fixture
def read_text(tmp_path):
    """Save text or bytes to a file, and read it."""

    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return mk.read(path, **options)

    return read
