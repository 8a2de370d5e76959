import pytest

from dmp_jax.common.errors import InputError
from dmp_jax.common.staging import staged


def test_a_failed_run_keeps_the_old_results_and_its_own_apart(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt) as caught, staged(tmp_path, ["a"], True) as folder:
        (folder / "a").write_text("new")
        raise KeyboardInterrupt
    assert (tmp_path / "a").read_text() == "old"
    assert (tmp_path / "unfinished/a").read_text() == "new"
    assert "unfinished" in caught.value.__notes__[0]


def test_two_runs_cannot_share_a_folder(tmp_path):
    with staged(tmp_path, ["a"], True) as folder:
        (folder / "a").write_text("first")
        with pytest.raises(InputError, match="another run"), staged(tmp_path, ["a"], True):
            pass
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_a_user_s_own_unfinished_folder_is_safe(tmp_path):
    (tmp_path / "unfinished").mkdir()
    with pytest.raises(InputError, match="in the way"), staged(tmp_path, ["a"], True):
        pass
