import pytest

import modelkit as mk
from modelkit.core.files import write_atomically, writing_atomically


def test_a_failed_write_leaves_the_old_file(tmp_path):
    target = write_atomically(tmp_path / "page.html", b"old")

    def run_out_of_space():
        with writing_atomically(target) as file:
            file.write(b"n")
            raise OSError(28, "No space left on device")

    with pytest.raises(mk.ModelkitError, match="No space left"):
        run_out_of_space()
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("page.html", b"old")]


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(mk.ModelkitError, match="no folder"):
        write_atomically(tmp_path / "absent" / "page.html", b"")
