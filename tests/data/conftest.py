import pytest


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes exactly as given, and return the path."""

    def save(content, name="survey.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save
