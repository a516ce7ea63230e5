import json

import pytest


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes bytes, text or JSON Lines records, and returns the path."""

    def write_content(content, name="posts"):
        if isinstance(content, list):
            content = "".join(f"{json.dumps(record)}\n" for record in content)
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content
