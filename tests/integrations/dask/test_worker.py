import tempfile

import pytest

from tunewright.integrations.dask.worker import environments


def test_the_hosts_lock_lies_in_a_private_folder_or_is_done_without(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert environments([]) == {}
    (folder,) = tmp_path.iterdir()
    assert folder.is_dir() and not folder.stat().st_mode & 0o077
    (folder / "lock").unlink(missing_ok=True)
    folder.chmod(0o777)
    with pytest.warns(RuntimeWarning, match="not a private folder"):
        assert environments([]) == {}
    assert not any(folder.iterdir())
