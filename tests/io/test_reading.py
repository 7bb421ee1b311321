import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from romo_fast.io import read_table

DATA = Path(__file__).parents[3] / "shared" / "data"
HEADER = "id,day,ligand,temp °C,runs,ok,yield\n"
BODY = (
    "007,15/01/2024,None,90.5,3,true,-0.25\n"
    "008,16/01/2024,NA,,14,false,51.75\n"
    "012,03/02/2024,Müller,105.25,15,true,60\n"
)
CLEAN = pd.DataFrame(
    {
        "id": ["007", "008", "012"],
        "day": ["15/01/2024", "16/01/2024", "03/02/2024"],
        "ligand": ["None", "NA", "Müller"],
        "temp °C": [90.5, np.nan, 105.25],
        "runs": [3, 14, 15],
        "ok": [True, False, True],
        "yield": [-0.25, 51.75, 60],
    }
)
SPELLINGS = {
    "clean": lambda text: text,
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "windows line ends": lambda text: text.replace("\n", "\r\n"),
    "mac line ends": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "cp1252": lambda text: text.encode("cp1252"),
    "utf-16": lambda text: text.encode("utf-16"),
    "decomposed accents": lambda text: text.replace("ü", "u\u0308"),
    "title": lambda text: "Batch report,,,,,,\n\n,,,,,,\n" + text,
    "export details": lambda text: "sep=,\n# Exported today\nRate,10\n\n" + text,
    "group names": lambda text: "Run,,,Settings,,,Result\n" + text,
    "blank rows": lambda text: text.replace("\n008", "\n\n,,,,,,\n008") + ",,,,,,\n\n",
    "a line of spaces": lambda text: text + "   \n",
    "blank columns": lambda text: "," + text.replace("\n", ",,\n,")[:-1],
    "trailing separator in data": lambda text: text.replace("\n", ",\n").replace("yield,", "yield"),
    "trailing separator in header": lambda text: text.replace("yield", "yield,"),
    "spaces": lambda text: text.replace(",", " , "),
    "quotes after spaces": lambda text: text.replace("None", ' "None"'),
    "missing marks": lambda text: text.replace("NA,,", "NA,n/A,"),
    "minus sign": lambda text: text.replace("-", "−"),
    "comments": lambda text: "# a, b, c, d, e, f, g\n" + text.replace("\n008", "\n# new lot\n008"),
    "a long preamble": lambda text: "# note\n" * 300 + text,
    "a comment at the end": lambda text: text + "#end\n",
    "a comment as wide as the table": lambda text: "#by Ann Lee,b,c,d,e,f,g\n" + text,
    "a title wider than the table": lambda text: "a,b,c,d,e,f,g,h,i,j,k,l,m,n,o\n" + text,
    "a header in a comment": lambda text: "# made today\n# " + text,
    "a code fence": lambda text: f"```csv\n{text}```\n",
    "capitals": lambda text: text.replace("true", "TRUE"),
}


@pytest.mark.filterwarnings("ignore:.*not Unicode")
@pytest.mark.parametrize("copies", [1, 50], ids=["short", "long"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_clean_table(read, spelling, copies):
    table = read(SPELLINGS[spelling](HEADER + BODY * copies))
    assert_frame_equal(table, pd.concat([CLEAN] * copies, ignore_index=True), check_exact=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        (HEADER + "\n" * 200, "no rows"),
        (BODY, "no header.*7 columns.*`names`"),
        ("?,2.5,1\n4,5.5,6\n7,8.5,9\n", "no header"),
        ("9.5,<0.1,2.5,7\n4,5.5,6,1\n7,8.5,9,1\n", "no header"),
        ('a,b\nx,"1,234"\ny,12\n', "'1,234'.*`decimal`"),
        ("a;b\n1.234;2,5\n12;3,5\n", "'1.234'.*`decimal`"),
        ("a;b\n1.5;1\n2,5;2\n3.5;3\n", "'a'.*row 2.*'2,5'"),
        (HEADER + BODY * 50 + "013,1/1/2024,NA,hot,1,true,1\n", "'temp °C'.*row 151.*'hot'"),
        (HEADER + BODY * 50 + "013,1/1/2024,NA\n", "7 columns.*line 152 has 3"),
        (HEADER + BODY + "013,1/1/2024,NA,90,5,1,true,1\n", "7 columns.*line 5 has 8"),
        ("a,b\n" + "1,x\n" * 200 + '2,"y\n3,z\n', "quotation mark"),
        (HEADER + BODY + "Total,,,900,70,,400\n", "'Total'"),
        ("a b\n1.5 2.5\n3.5 4.5\n5.5\n", "line 4 has 1.*Spaces separate"),
        ("a;b\n1.234;7\n2.500;8\n", "'1.234'.*`decimal`"),
        ("a,b\n1.234,7.5\n850,8\n", "'1.234'.*`decimal`"),
        ("a,b\n" + "12,1\n" * 200 + "0x1F,1\n", "row 201.*'0x1F'"),
        (b"a,b\n\x81,1\n", "not UTF-8.*`encoding`"),
        (b"PK\3\4\0\0\0", "not text"),
    ],
    ids=range(20),
)
def test_doubt_is_an_error_that_names_the_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(("decimal", "expected"), [(".", [1234, 1.234]), (",", [1.234, 1234])])
def test_the_decimal_option_settles_both_marks(read, decimal, expected):
    assert read("a;b\n" + "1,234;1.234\n" * 150, decimal=decimal).iloc[0].tolist() == expected


@pytest.mark.parametrize("header", ["", "a,b,c,d,e,f,g\n"])
@pytest.mark.parametrize("copies", [1, 50])
def test_names_supply_or_replace_the_header(read, header, copies):
    table = read(header + BODY * copies, names=list(CLEAN))
    assert_frame_equal(table, pd.concat([CLEAN] * copies, ignore_index=True))
    with pytest.raises(ValueError, match=r"7 columns.*`names` option has 2"):
        read(header + BODY, names=["a", "b"])


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("x,x,x_2, ,y\n1,2,3,4,5\n", ["x", "x_3", "x_2", "column_4", "y"], 1),
        (",a,b\n0,1.5,2\n1,2.5,3\n", ["column_1", "a", "b"], 2),
        ("0,1,2\n0.5,1.5,2\n1,2.5,3\n", ["0", "1", "2"], 2),
        ("id,400,402,404,fat\na,.5,.6,.7,3\n", ["id", "400", "402", "404", "fat"], 1),
        ("base,ligand\nKOH,XPhos\nNaOH,None\n", ["base", "ligand"], 2),
        ("age\n28\n56\n", ["age"], 2),
        ("Report\nx,y\n1,2\n", ["x", "y"], 1),
        ("# note\n" * 10 + "x,y\n1,2\n", ["x", "y"], 1),
        ("x,y\n1,\n2,3\n", ["x", "y"], 2),
        ("x,y,z,w\n1,,,\n", ["x", "y", "z", "w"], 1),
        ("Temp, C;Time, s\n1,5;2,5\n3,5;4,5\n", ["Temp, C", "Time, s"], 2),
        ("#,x,y\n1,2.5,3\n2,3.5,4\n", ["#", "x", "y"], 2),
        ("# of coats,y\n1,2.5\n2,3.5\n", ["# of coats", "y"], 2),
        ("run,y\n#1,2.5\n#2,3.5\n", ["run", "y"], 2),
        ('note,y\n"a\n# b",2.5\nc,3.5\n', ["note", "y"], 2),
        ('"a" "b"\n"1" 2.5 3\n"2" 3.5 4\n"3" 4.5 9\n', ["column_1", "a", "b"], 3),
        ("ligand\nfirst one\nsecond one\n", ["ligand"], 2),
        ("Results\nkind y\na 1.5\nb 2.5\n", ["kind", "y"], 2),
        ("// a, b\nx,y\n1,2\n", ["x", "y"], 1),
        ("mass\n12 kg\n15 kg\n", ["mass"], 2),
        ("time\n2024-01-01 10:00\n2024-01-01 11:00\n", ["time"], 2),
        ("Our log\nDate Time,y\n2024-01-01 10:00,1\n2024-01-01 11:00,2\n", ["Date Time", "y"], 2),
        ("tags,y\na;b,1\nc;d,2\n", ["tags", "y"], 2),
    ],
)
def test_unusual_headers(read, content, names, rows):
    table = read(content)
    assert (list(table), len(table)) == (names, rows)


@pytest.mark.parametrize("missing", [-200, "-200", ["-200,0", "failed"]])
def test_a_missing_code_matches_by_value(read, missing):
    table = read("a;b;c\n-200;-200,0;1\n2;2,5;2\n", missing=missing)
    assert_frame_equal(table, pd.DataFrame({"a": [np.nan, 2], "b": [np.nan, 2.5], "c": [1, 2]}))


def test_a_missing_code_can_be_a_word(read):
    assert read("a\n1.5\nfailed\n2.5\n", missing=["failed"])["a"].isna().tolist() == [0, 1, 0]


def test_what_comes_late_in_a_long_file_still_counts(read):
    content = "id,note\n" + f"10,{'x' * 1000}\n" * 17_000 + "007,5 µm\n"
    with pytest.warns(UserWarning, match="Windows-1252.*`encoding`"):
        assert read(content.encode("cp1252")).iloc[-1].tolist() == ["007", "5 µm"]


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ("-7", -7),
        ("0", 0),
        ("+7", 7),
        (" 7", 7),
        ("", np.nan),
        ("n/a", np.nan),
        ("7.5", 7.5),
        ("-999999999999999", -999999999999999),
        ("07", "07"),
        ("1234567890123456", "1234567890123456"),
    ],
)
def test_the_last_of_many_integers_decides_their_type(read, last, expected):
    column = read("a,b\n" + "12,1\n" * 200 + f"{last},1\n")["a"]
    assert column.equals(pd.Series(["12" if isinstance(expected, str) else 12] * 200 + [expected]))


def test_utf8_among_digits_is_not_taken_for_cp1252(read):
    assert read("a,b\n" + "AAAC,−0.3047\n" * 10)["b"].tolist() == [-0.3047] * 10


def test_labels_that_differ_only_in_case_are_kept_and_pointed_out(read):
    with pytest.warns(UserWarning, match="'Co' and 'CO'"):
        assert read("a,y\nCo,1\nCO,2\n")["a"].tolist() == ["Co", "CO"]


def test_a_row_of_units_is_skipped_and_pointed_out(read):
    with pytest.warns(UserWarning, match="units: +°C 1/h"):
        assert_frame_equal(read(HEADER + ",,,°C,1/h,,%\n" + BODY), CLEAN)
    with pytest.raises(ValueError, match="row 1 has '<1'"):
        read("a,b\n<1,<1\n2,3\n4,5\n")


def test_true_and_false_may_have_gaps(read):
    assert read("a,y\ntrue,1\n?,2\n")["a"].equals(pd.Series([True, None], dtype="boolean"))


def test_parquet_keeps_its_types_and_named_index(tmp_path):
    stored = pd.DataFrame({"id": [2**62], " x": np.float32([0.1]), "t": ["None "], "m": [-200]})
    stored.set_index("id").to_parquet(tmp_path / "log.parquet")
    expected = stored.rename(columns=str.strip).assign(t="None", m=np.nan)
    assert_frame_equal(read_table(tmp_path / "log.parquet", missing=[-200]), expected)


def test_numpy_files(tmp_path):
    x = np.arange(6.0).reshape(3, 2)
    np.save(tmp_path / "x.npy", x)
    np.savez(tmp_path / "xy.npz", x=x, y=x[:, 0])
    assert_frame_equal(read_table(tmp_path / "x.npy"), pd.DataFrame(x, columns=["0", "1"]))
    expected = pd.DataFrame(x[:, [0, 1, 0]], columns=["x_0", "x_1", "y"])
    assert_frame_equal(read_table(tmp_path / "xy.npz"), expected)
    np.savez(tmp_path / "uneven.npz", x=x, y=x[0])
    np.save(tmp_path / "objects.npy", x.astype(object))
    for name, message in [("uneven.npz", "same number of rows"), ("objects.npy", "pickle")]:
        with pytest.raises(ValueError, match=message):
            read_table(tmp_path / name)


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".npy", ".npz"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_cut_file_is_an_error(read, tmp_path, suffix, share):
    path, table = tmp_path / f"whole{suffix}", pd.DataFrame({"a": np.arange(100.0)})
    writers = {".xlsx": table.to_excel, ".parquet": table.to_parquet}
    writers.get(suffix, lambda path: (np.save if suffix == ".npy" else np.savez)(path, table))(path)
    with pytest.raises(ValueError, match=r"Cannot read .*cut"):
        read(path.read_bytes()[: int(share * path.stat().st_size)], f"cut{suffix}")


GAS = ["AT", "AP", "AH", "AFDP", "GTEP", "TIT", "TAT", "TEY", "CDP", "CO", "NOX"]


@pytest.mark.skipif(not DATA.is_dir(), reason="needs ../shared/data")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("name", "shape", "hints"),
    [
        ("SIX6_REF_R1_8mers.txt", (32896, 5), {"sep": "\t"}),
        ("Concrete_Data.csv", (1030, 9), {"sep": ";"}),
        ("Concrete_Data.xls", (1030, 9), {}),
        ("gt_2011.csv", (7411, 11), {"names": GAS}),
        ("winequality-red.csv", (1599, 12), {"sep": ";"}),
        ("ENB2012_data.xlsx", (768, 10), {}),
        ("aap9112_Data_File_S1.xlsx", (5760, 16), {}),
        ("edbo_direct_arylation.csv", (1728, 7), {}),
        ("edbo_aryl_amination.csv", (3955, 6), {}),
        ("AirQualityUCI.csv", (9357, 15), {"sep": ";", "decimal": ","}),
    ],
)
def test_real_files_match_pandas_given_hints(name, shape, hints):
    table = read_table(DATA / name, names=hints.get("names"))
    hints = hints | {"keep_default_na": False, "na_values": [""]}
    if ".xls" in name:
        expected = pd.read_excel(DATA / name, engine="calamine", **hints)
    else:
        expected = pd.read_csv(DATA / name, float_precision="round_trip", **hints)
    expected = expected.dropna(how="all").dropna(how="all", axis=1).set_axis(table.columns, axis=1)
    expected = expected.replace(r"^\s+|\s+$", "", regex=True)
    assert table.shape == shape
    assert_frame_equal(table, expected, check_dtype=False, check_exact=True)


def test_tables_do_not_import_torch():
    code = "import sys, romo_fast.io; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
