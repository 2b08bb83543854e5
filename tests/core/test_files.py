from pathlib import Path

import pytest

import modelkit as mk
from modelkit.core.files import write_atomically


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    target = write_atomically(tmp_path / "page.html", b"old")
    write = Path.write_bytes

    def run_out_of_space(path, content):
        write(path, content[:1])
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", run_out_of_space)
    with pytest.raises(mk.ModelkitError, match="No space left"):
        write_atomically(target, b"new")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("page.html", b"old")]


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(mk.ModelkitError, match="no folder"):
        write_atomically(tmp_path / "absent" / "page.html", b"")
