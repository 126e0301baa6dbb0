import csv
import io

import numpy as np
import pandas as pd
import pytest

from beliefgym.models.tables import read_cells, read_table

CLEAN = "sky,wind,degrees\nsun,None,1.5\nrain,very high,-2.25\nsun,?,30\nrain,None,NA\n"


@pytest.fixture
def saved(tmp_path):
    def save(text):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode())
        return path

    return save


def test_states_numbers_and_missing_cells(saved):
    table = read_table(saved(CLEAN))
    assert table["sky"].tolist() == ["sun", "rain", "sun", "rain"]
    assert table["wind"].cat.categories.tolist() == ["None", "very high"]
    assert table["wind"].isna().tolist() == [False, False, True, False]
    np.testing.assert_array_equal(table["degrees"], [1.5, -2.25, 30, np.nan])


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "  ").replace("very high", '"very high"'),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("?", "").replace("NA", "nan"),
        CLEAN.replace("sun", "'sun'"),
        CLEAN.replace("sun", '"sun"').replace("1.5", '"1,5"').replace("-2.25", '"\u22122,25"'),
        "Weather log\n\n" + CLEAN,
        CLEAN + "Total,,29.25\n",
        "Weather log,,\nExported,today,\n,,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "".join(f",{line}\n" for line in CLEAN.splitlines()),
    ],
)
def test_files_as_people_save_them_give_the_clean_result(saved, text):
    expected = read_table(saved(CLEAN))
    pd.testing.assert_frame_equal(read_table(saved(text)), expected)


@pytest.mark.parametrize(
    "text", ["1.5 2\n3 4.5\n5 6\n", "1,5\t2\n3\t4,5\n5\t6\n", " 1,5  2\n 3  4,5\n 5 6"]
)
def test_a_first_row_of_numbers_is_data(saved, text):
    table = read_table(saved(text))
    assert list(table) == ["column_1", "column_2"]
    assert table.to_numpy().tolist() == [[1.5, 2], [3, 4.5], [5, 6]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no table"),
        ("a,b\n", "no rows"),
        ("a,b\nx,y\n\nx\nz,w\n", "line 4: 1 cells"),
        ("a,b\nx,y\nx,y,z\nz,w\n", "line 3: 3 cells"),
        ("a,b\n1,2,3\n4,5,6\n7,8,9\n", "line 1: 2 cells"),
        ('a,b\nx,y\nx,"y\nz,w\n', "line 3: a quote"),
        ("a,b,a\nx,y,z\n", "two columns are named 'a'"),
        ("x,y\nx,z\nw,y\n", "--no-header"),
        ("0,1,2\n1,1,0\n", "--no-header"),
        ("a\0,\0b\0", "not a text table"),
    ],
)
def test_damaged_or_ambiguous_files_get_a_message(saved, text, message):
    with pytest.raises(ValueError, match=message):
        read_table(saved(text))


def test_the_header_option_settles_the_first_row(saved):
    path = saved("0,1\n0,1\n1,1\n")
    assert read_table(path, header=False).shape == (3, 2)
    assert read_table(path, header=True).to_dict("list") == {"0": [0, 1], "1": [1, 1]}


@pytest.mark.parametrize(
    ("cell", "message"),
    [("high", "not a number"), ("1_0", "not a number"), ('"1,234"', "thousands")],
)
def test_a_bad_number_is_reported_with_its_line(saved, cell, message):
    cells = read_cells(saved(f"Title\na,b\n1,2\n\n3,{cell}\n"))
    assert cells.lines.tolist() == [3, 5]
    assert cells.numbers("a").tolist() == [1, 3]
    with pytest.raises(ValueError, match=f"line 5: .* in column 'b' .*{message}"):
        cells.numbers("b")


def test_other_columns_settle_what_a_mark_means(saved):
    cells = read_cells(saved("a\tb\tc\n0,5\t1,250\t1.250\n"))
    assert cells.numbers("b").tolist() == [1.25]
    with pytest.raises(ValueError, match="thousands"):
        cells.numbers("c")


def test_a_repeated_header_is_not_data(saved):
    assert len(read_table(saved(CLEAN + CLEAN), header=True)) == 8


def test_codes_keep_their_zeros(saved):
    assert read_table(saved("a,b\n007,1\n7,2\n"))["a"].tolist() == ["007", "7"]


def test_bins_and_drop(saved):
    rows = "".join(f"p{i},{i / 2},{int(i == 8)}\n" for i in range(9))
    path = saved(f"id,size,rare\n{rows}p9,,0\n")
    table = read_table(path, drop=["id"], bins={"size": 3, "rare": 3})
    assert table["size"].value_counts().to_dict() == {"<1.5": 3, "1.5..3": 3, ">=3": 3}
    assert table["rare"].value_counts().to_dict() == {"<1": 9, ">=1": 1}
    assert list(table) == ["size", "rare"]
    with pytest.raises(ValueError, match="Did you mean 'size'"):
        read_table(path, drop=["sise"])


@pytest.mark.parametrize("seed", range(20))
def test_any_cells_survive_a_csv_writer(saved, seed):
    generator = np.random.default_rng(seed)
    words = ["a,b", 'say "x"', "été", "雨", "two\nlines", "x;y", "None", "it's", "=1+1", "a|b"]
    rows = generator.choice(words, (30, generator.integers(2, 6))).tolist()
    text = io.StringIO()
    writer = csv.writer(text, delimiter=",;\t"[seed % 3])
    writer.writerows([[f"c{i}" for i in range(len(rows[0]))], *rows])
    assert read_table(saved(text.getvalue())).to_numpy().tolist() == rows


def test_public_tables(public_data):
    votes = read_table(public_data / "tables/house-votes-84-with-header.csv")
    bare = read_table(public_data / "tables/house-votes-84.data", header=False)
    cancer = read_table(public_data / "tables/breast-cancer.csv", header=False)
    assert (votes.shape, votes.isna().sum().sum()) == ((435, 17), 392)
    assert votes.columns[2] == "water-project-cost-sharing"
    pd.testing.assert_frame_equal(bare.set_axis(votes.columns, axis=1), votes)
    assert (cancer.shape, cancer.isna().sum().sum()) == ((286, 10), 9)
    assert cancer.iloc[0, 0] == "40-49"
    with pytest.raises(ValueError, match="no-header"):
        read_table(public_data / "tables/breast-cancer.csv")


@pytest.mark.parametrize(
    ("top", "bottom", "line"),
    [
        ("sky,wind\n,m/s\n", "", 2),
        ("sky,wind\n---,---\n", "", 2),
        ("Survey,second wave\nsky,wind\n", "", 2),
        ("sky,wind\n", "Source: the weather office,\n", 32),
    ],
)
def test_units_or_a_note_never_become_a_state(saved, top, bottom, line):
    with pytest.raises(ValueError, match=f"line {line}: this row is unlike"):
        read_table(saved(top + "sun,1\nrain,2\nsun,3\n" * 10 + bottom))


@pytest.mark.parametrize("last", ["ann,hail", "ann,", "sun,hail"])
def test_a_rare_value_in_the_last_row_is_data(saved, last):
    rows = "".join(f"p{i},{'sun' if i % 2 else 'rain'}\n" for i in range(30))
    assert len(read_table(saved(f"who,sky\n{rows}p1,fog\n{last}\n"))) == 32


@pytest.mark.parametrize(
    "oddity",
    [
        *["", "\n", ",,\n", "sky,wind,degrees\n", ' "sun" , None,7\n', '"a ""b""",x"y,\n'],
        *['"a\nb",c,1\n', "a,b\n", "a,b\na,b,c,d\n", '"a,b",c\n', '"a,b,1\n'],
    ],
)
def test_the_quick_path_for_long_files_changes_nothing(saved, monkeypatch, oddity):
    header, body = "sky,wind,degrees", "TRUE,None,01\nFALSE,NA,1.0\ntrue,,1e3\n"
    path = saved(f"Title\n\n{header}\n{body * 60}{oddity}{body}")

    def outcome():
        try:
            cells = read_cells(path)
        except ValueError as error:
            return str(error)
        return cells.lines.tolist(), [cells.verbatim(name).tolist() for name in cells.names]

    expected = outcome()
    monkeypatch.setattr("beliefgym.models.table_quick._LONG_TEXT", 0)
    if not oddity:
        monkeypatch.delattr("beliefgym.models.tables._gather")
    assert outcome() == expected


@pytest.mark.parametrize("separator", [",", ";", "\t", "  ", ", "])
def test_a_long_table_of_numbers_reads_as_a_short_one_does(separator, tmp_path):
    values = np.random.default_rng(0).normal(size=(20_000, 2))
    rows = [
        separator.join([f"{i % 9:03}", str(i), *map(repr, row)])
        for i, row in enumerate(values.tolist())
    ]
    path, header = tmp_path / "long.txt", separator.join(["code", "n", "x", "y"])
    path.write_text("\n".join([header, *rows]))
    table = read_table(path)
    np.testing.assert_allclose(table[["x", "y"]], values, rtol=1e-11)
    assert table["n"].dtype == np.int64
    assert table["code"][7] == "007"
    path.write_text("\n".join([header, *rows, separator.join(["001", "5", "0.5"]), *rows[:3]]))
    with pytest.raises(ValueError, match="line 20002"):
        read_table(path)
