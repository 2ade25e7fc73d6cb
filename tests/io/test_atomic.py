import errno
import os
import stat

import pytest

from ragc.errors import FileError
from ragc.io.atomic import write_atomically


@pytest.fixture
def earlier(tmp_path):
    path = tmp_path / "earlier"
    path.write_bytes(b"old")
    return path


def test_a_link_and_the_permissions_survive(tmp_path, earlier):
    earlier.chmod(0o640)
    (tmp_path / "link").symlink_to(earlier)
    with write_atomically(tmp_path / "link") as stream:
        stream.write(b"new")
    assert earlier.read_bytes() == b"new"
    assert stat.S_IMODE(earlier.stat().st_mode) == 0o640


def test_a_full_disk_leaves_the_earlier_file(tmp_path, earlier):
    with pytest.raises(FileError, match="earlier: No space"), write_atomically(earlier) as stream:
        stream.write(b"new")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert list(tmp_path.iterdir()) == [earlier]
    assert earlier.read_bytes() == b"old"


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(FileError, match="not a regular file"), write_atomically(tmp_path / "pipe"):
        pass
    assert (tmp_path / "pipe").is_fifo()
