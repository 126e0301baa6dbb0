"""Names in BIF files: what other programs write, and what they can read."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from beliefgym.models import BayesNet
from beliefgym.models.bayesnet.network import read_structure
from beliefgym.models.io.bif_writer import unportable_names

BINS = ["<-2.5", "-2.5..1e-05", "1e-05..1e+20", ">=1e+20"]
BRACKETED = """network unknown {}
variable height(cm) { type discrete [ 2 ] { low(1), high[2] }; }
variable tall { type discrete [ 2 ] { no, yes }; }
probability ( height(cm) ) { table 0.25, 0.75; }
probability ( tall | height(cm) ) { (low(1)) 0.9, 0.1; (high[2]) 0.2, 0.8; }
"""


def net_with(labels):
    table = np.linspace(0.1, 0.9, len(labels))
    tables = {"x": np.full(len(labels), 1 / len(labels)), "y": np.column_stack([table, 1 - table])}
    return BayesNet({"x": labels, "y": 2}, {"y": ["x"]}, tables)


def test_an_unquoted_name_may_hold_brackets(tmp_path):
    (tmp_path / "net.bif").write_text(BRACKETED)
    net = BayesNet.read(tmp_path / "net.bif")
    assert net.states["height(cm)"] == ("low(1)", "high[2]")
    assert net.query("tall")["yes"] == pytest.approx(0.25 * 0.1 + 0.75 * 0.8)


def test_an_error_beside_such_a_name_keeps_its_line(tmp_path):
    (tmp_path / "net.bif").write_text(BRACKETED.replace("0.2, 0.8", "0.2"))
    with pytest.raises(ValueError, match="line 5: expected 2 probabilities"):
        BayesNet.read(tmp_path / "net.bif")


def test_a_structure_may_have_placeholders_for_tables(tmp_path):
    (tmp_path / "net.bif").write_text(BRACKETED.replace("0.9, 0.1", "-1, -1"))
    assert read_structure(tmp_path / "net.bif").arcs == [("height(cm)", "tall")]
    with pytest.raises(ValueError, match="none negative"):
        BayesNet.read(tmp_path / "net.bif")


def test_the_labels_of_bins_are_legal_for_pyagrum_and_come_back_to_us(tmp_path):
    net = net_with(BINS)
    net.write(tmp_path / "net.bif")
    assert BayesNet.read(tmp_path / "net.bif").states == net.states
    assert not unportable_names(net.states)
    program = "import pyagrum as g; n = g.loadBN('net.bif'); print(*n.cpt('y').toarray()[0])"
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert list(map(float, printed.split())) == pytest.approx([0.1, 0.9])


def test_labels_that_were_edited_in_the_file_are_not_restored(tmp_path):
    net_with(["<3", ">=3"]).write(path := tmp_path / "net.bif")
    path.write_text(path.read_text().replace("below_3", "small"))
    assert BayesNet.read(path).states["x"] == ("small", "from_3")


def test_names_that_other_programs_refuse_are_listed():
    labels = ["fine", "-1", "a.b", "1a", "very high", "3.5", "5-9", "é", "table", "1e5"]
    assert unportable_names(net_with(labels).states) == labels[4:]


@pytest.mark.parametrize(("suffix", "name"), [(".xdsl", "GeNIe"), (".net", "Hugin")])
def test_another_format_is_named_with_a_way_to_convert_it(suffix, name, tmp_path):
    path = tmp_path / f"model{suffix}"
    path.write_text("<smile><nodes/></smile>" if suffix == ".xdsl" else "net {}\nnode a {}")
    with pytest.raises(ValueError, match=f"{name}.*pyagrum.saveBN"):
        BayesNet.read(path)


def test_json_keeps_names_apart_in_any_encoding_of_the_output(tmp_path):
    net_with(["≤30", "≥30"]).write(tmp_path / "net.bif")
    command = [sys.executable, "-m", "beliefgym", "query", tmp_path / "net.bif", "x", "--json"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert json.loads(printed) == {"x": {"≤30": 0.5, "≥30": 0.5}}
