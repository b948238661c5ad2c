import json

import pytest

from trajmix import TrajmixError
from trajmix.report.folder import LEDGER, Folder


def write(folder, files):
    with folder.replacing() as staged:
        for name, text in files.items():
            (staged / name).parent.mkdir(exist_ok=True)
            (staged / name).write_text(text)


def contents(path):
    """Without the results of a refused run, which are set aside."""
    files = {file.relative_to(path).as_posix(): file for file in path.rglob("*") if file.name != LEDGER}
    return {
        name: file.read_text() for name, file in files.items() if file.is_file() and not name.startswith("results-")
    }


def test_a_new_run_replaces_the_last_and_leaves_other_files(tmp_path):
    write(Folder(tmp_path), {"a": "1", "old/b": "1", "shared/c": "1"})
    (tmp_path / "shared" / "mine").write_text("mine")
    write(Folder(tmp_path), {"a": "2"})
    assert contents(tmp_path) == {"a": "2", "shared/mine": "mine"}
    assert sorted(file.name for file in tmp_path.iterdir()) == [LEDGER, "a", "shared"]


@pytest.mark.parametrize("name", ["a", "stale", "new"])
def test_a_file_that_the_user_edited_or_made_is_never_replaced(tmp_path, name):
    write(Folder(tmp_path), {"a": "1", "stale": "1"})
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(TrajmixError, match=f'"{name}", which trajmix did not write'):
        write(Folder(tmp_path), {"a": "2", "new": "2"})
    assert contents(tmp_path) == before


def test_the_input_is_safe_even_if_the_last_run_wrote_it(tmp_path):
    write(Folder(tmp_path), {"a": "1"})
    with pytest.raises(TrajmixError, match="overwrite the input"):
        Folder(tmp_path, [tmp_path / "a"]).check([])


def test_a_file_where_a_subfolder_must_go_is_found_before_anything_changes(tmp_path):
    (tmp_path / "tables").write_text("mine")
    with pytest.raises(TrajmixError, match="is a file"):
        write(Folder(tmp_path), {"a": "1", "tables/b": "1"})
    assert contents(tmp_path) == {"tables": "mine"}


def test_a_run_that_fails_changes_nothing(tmp_path):
    write(Folder(tmp_path), {"a": "1"})
    with pytest.raises(TypeError):
        write(Folder(tmp_path), {"a": "2", "b": None})
    assert contents(tmp_path) == {"a": "1"}


def test_the_ledger_has_no_say_outside_its_folder(tmp_path):
    (tmp_path / "outside").write_text("1")
    write(folder := Folder(tmp_path / "out"), {"a": "1"})
    ledger = json.loads((folder.path / LEDGER).read_text())
    (folder.path / LEDGER).write_text(json.dumps(ledger | {"../outside": ledger["a"]}))
    write(folder, {"a": "2"})
    assert contents(tmp_path) == {"outside": "1", "out/a": "2"}


def test_work_that_cannot_take_its_place_is_kept(tmp_path):
    (tmp_path / "late.csv").write_text("mine")
    with pytest.raises(TrajmixError, match="The new results are in"), Folder(tmp_path).replacing() as staged:
        (staged / "late.csv").write_text("new")
    assert [file.read_text() for file in sorted(tmp_path.rglob("late.csv"))] == ["mine", "new"]
