import pytest

from dmp_jax.common import manifest
from dmp_jax.common.errors import InputError
from dmp_jax.common.staging import Destination


def write(out, files, names=("a", "d"), overwrite=True):
    with Destination(out, names, overwrite).staged({}) as folder:
        for name, text in files.items():
            (folder / name).parent.mkdir(exist_ok=True, parents=True)
            (folder / name).write_text(text)


def test_a_failed_run_keeps_the_old_results_and_its_own_apart(tmp_path):
    write(tmp_path, {"a": "old"})
    stage = Destination(tmp_path, ["a"], True).staged({})
    with pytest.raises(KeyboardInterrupt) as caught, stage as folder:
        (folder / "a").write_text("new")
        raise KeyboardInterrupt
    assert (tmp_path / "a").read_text() == "old"
    assert (tmp_path / "unfinished/a").read_text() == "new"
    assert "unfinished" in caught.value.__notes__[0]


def test_two_runs_cannot_share_a_folder(tmp_path):
    with Destination(tmp_path, ["a"], True).staged({}) as folder:
        (folder / "a").write_text("first")
        with pytest.raises(InputError, match="another run"):
            write(tmp_path, {})
    assert {path.name for path in tmp_path.iterdir()} == {"a", manifest.NAME}


def test_a_user_s_own_unfinished_folder_is_safe(tmp_path):
    (tmp_path / "unfinished").mkdir()
    (tmp_path / "unfinished/novel.txt").touch()
    with pytest.raises(InputError, match="in the way"):
        write(tmp_path, {})


def test_commands_share_a_folder_and_each_replaces_its_own(tmp_path):
    write(tmp_path, {"a": "1", "d/e/1.png": "1"})
    write(tmp_path, {"b": "2"}, ["b"], overwrite=False)
    write(tmp_path, {"a": "3"})
    assert {path.name for path in tmp_path.iterdir()} == {"a", "b", manifest.NAME}
    assert set(manifest.read(tmp_path).files) == {"a", "b"}


def test_a_file_that_turns_up_during_the_run_stops_it_before_anything_moves(tmp_path):
    write(tmp_path, {"a": "old"})
    stage = Destination(tmp_path, ["a", "b"], True).staged({})
    with pytest.raises(InputError, match="b is in the way"), stage as folder:
        for path in (folder / "a", folder / "b", tmp_path / "b"):
            path.write_text(path.parent.name)
    assert [(tmp_path / name).read_text() for name in "ab"] == ["old", tmp_path.name]


@pytest.mark.parametrize(("text", "cause"), [('{"version": 2}', "later release"), ("{", "corrupt")])
def test_a_manifest_that_cannot_be_trusted_is_named(text, cause, tmp_path):
    (tmp_path / manifest.NAME).write_text(text)
    with pytest.raises(InputError, match=cause):
        write(tmp_path, {})
