"""A run goes on from its backup, and the backups take the room of one, even on a disk with a Trash."""

import os
import shutil
import tarfile

import pytest

import compgen
from compgen.book.backups import back_up, restore


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "checkpoint").write_text("first")
    return tmp_path / "run"


def test_an_earlier_backup_takes_no_room_in_a_trash(folder, tmp_path):
    shelf = tmp_path / "drive"
    for number in range(12):
        back_up(folder, shelf)
        [archive] = shelf.iterdir()
        os.link(
            archive, tmp_path / f"trash-{number}"
        )  # a second name keeps a file's content, as a Trash does
    assert sum(path.stat().st_size for path in tmp_path.glob("trash-*")) == archive.stat().st_size > 0


def test_a_backup_that_fails_leaves_the_one_before(folder, tmp_path, monkeypatch):
    def full_disk(*arguments, **options):
        raise OSError("no space left")

    back_up(folder, tmp_path / "drive")
    (folder / "checkpoint").write_text("second")
    monkeypatch.setattr(tarfile.TarFile, "addfile", full_disk)
    with pytest.raises(OSError, match="no space"):
        back_up(folder, tmp_path / "drive")
    restore(tmp_path / "new", tmp_path / "drive")
    assert (tmp_path / "new" / "checkpoint").read_text() == "first"


def test_a_folder_that_exists_is_not_replaced_by_its_backup(folder, tmp_path):
    back_up(folder, tmp_path / "drive")
    (folder / "checkpoint").write_text("second")
    restore(folder, tmp_path / "drive")
    assert (folder / "checkpoint").read_text() == "second"


def test_a_run_goes_on_from_a_backup_that_was_made_while_it_trained(tmp_path):
    settings = {"checkpoint_every": 10, "log_every": 5, "max_rows": 8}
    [job] = compgen.list_jobs("mini-cogs", "smoke", 1, tmp_path / "runs", settings, models=["lstm"])

    def back_up_once(job, row):
        if row["update"] == 15:
            back_up(job.folder, tmp_path / "drive")

    compgen.sweep([job], on_log=back_up_once)
    weights = compgen.load_run(job.folder).model.state_dict()
    shutil.rmtree(tmp_path / "runs")
    restore(job.folder, tmp_path / "drive")
    updates = []
    compgen.sweep([job], on_log=lambda job, row: updates.append(row["update"]))
    assert updates == [15, 20]
    resumed = compgen.load_run(job.folder).model.state_dict()
    assert all(weights[name].equal(resumed[name]) for name in weights)
