"""Atomic writing, damaged archives, and the naming of formats that we do not read."""

import errno
from pathlib import Path

import pytest

from beliefgym.models import POMDP, read_table
from beliefgym.models.io.archives import read_archive, write_archive
from beliefgym.models.io.files import write_text


def test_a_private_file_stays_private_when_it_is_replaced(tmp_path):
    path = tmp_path / "table.csv"
    path.touch(0o600)
    before = path.stat().st_mode
    write_text(path, "new")
    assert (path.read_text(), path.stat().st_mode) == ("new", before)


def test_a_file_that_cannot_be_replaced_is_named_and_nothing_is_lost(tmp_path, monkeypatch):
    def refuse(*_):  # As Windows does while Excel has the file open.
        raise PermissionError(errno.EACCES, "Access is denied")

    (tmp_path / "table.csv").write_text("old")
    monkeypatch.setattr(Path, "replace", refuse)
    for spare in ("table.new.csv", "table.new1.csv"):
        with pytest.raises(PermissionError, match=rf"Cannot replace .*table\.csv.* as {spare}"):
            write_text(tmp_path / "table.csv", spare)
    contents = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert contents.pop("table.csv") == "old"
    assert contents == {name: name for name in ("table.new.csv", "table.new1.csv")}


@pytest.mark.parametrize(
    ("read", "name", "message"),
    [
        (POMDP.read, "model.spudd", "SPUDD.*as a .pomdp file"),
        (POMDP.read, "model.XDSL", "GeNIe.*pyagrum.loadBN"),
        (POMDP.read, "model.net", "Hugin.*pyagrum.loadBN"),
        (POMDP.read, "model.pomdp.gz", "Decompress it"),
        (POMDP.read, "model.npz", "POMDP.load"),
        (read_table, "table.xls", r"Excel workbook.*\.xlsx"),
        (read_table, "table.dta", "Stata.*pandas.read_stata"),
    ],
)
def test_another_format_is_named_with_a_way_to_convert_it(tmp_path, read, name, message):
    (tmp_path / name).write_bytes(b"\xd0\xcf\x11\xe0\0")
    with pytest.raises(ValueError, match=message):
        read(tmp_path / name)


def test_a_file_that_we_understand_is_read_whatever_its_extension(tmp_path):
    model = POMDP([[[1]]], [[1]], [[2]])
    model.write(tmp_path / "model.net")
    assert POMDP.read(tmp_path / "model.net") == model


@pytest.mark.parametrize("name", ["model.xlsx", "model.pomdpx", "model.pomdp.gz"])
def test_a_model_is_not_written_under_the_extension_of_another_format(tmp_path, name):
    with pytest.raises(ValueError, match="would hold plain text"):
        POMDP([[[1]]], [[1]], [[2]]).write(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_an_archive_with_any_byte_changed_is_read_whole_or_refused(tmp_path):
    path = tmp_path / "saved.npz"
    write_archive(path, "model", {"size": 3})
    sound = path.read_bytes()
    outcomes = set()
    for place, byte in enumerate(sound):
        path.write_bytes(sound[:place] + bytes([byte ^ 0x40]) + sound[place + 1 :])
        try:
            outcomes.add(read_archive(path, "model")["size"])
        except ValueError as error:
            outcomes.add(str(error))
    assert outcomes == {3, f"{path} is not a saved beliefgym model, or it is damaged."}
