import bz2
import gzip
import json
import lzma
import shutil
import zipfile
from compression import zstd

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from romo_fast.io import read_table, write_table

SPACINGS = {
    "single": lambda log: log.to_csv(index=False, sep=" "),
    "aligned": lambda log: log.to_string(index=False),
    "tabs below spaces": lambda log: log.to_csv(index=False, sep="\t").replace("\t", " ", 3),
    "mixed": lambda log: "\n".join(
        " ".join(line.rsplit("\t", 1)) for line in log.to_csv(index=False, sep="\t").splitlines()
    ),
    "padded tabs": lambda log: log.to_csv(index=False, sep="\t").replace("\t", " \t "),
    "decimal commas": lambda log: log.to_csv(index=False, sep=" ", decimal=","),
    "header in a comment": lambda log: "# run 4\n# " + log.to_csv(index=False, sep=" "),
}


@pytest.mark.parametrize("spacing", SPACINGS)
def test_spaces_separate_cells(read, log, spacing):
    assert_frame_equal(read(SPACINGS[spacing](log), "log.txt"), log)


def test_cells_between_spaces_may_hold_spaces(read, log):
    log = log.replace("epoxy", "epoxy B").rename(columns={"cure": "cure time"})
    assert_frame_equal(read(log.to_csv(index=False, sep=" ")), log)
    assert_frame_equal(read(log.to_string(index=False, col_space=12)), log)


def test_a_row_in_a_comment_is_pointed_out(read, log):
    with pytest.warns(UserWarning, match="line 3"):
        lines = log.to_csv(index=False).splitlines(keepends=True)
        assert_frame_equal(read("".join([*lines[:2], "# epoxy,1,2,3\n", *lines[2:]])), log)


@pytest.mark.parametrize("copies", [1, 2, 3])
def test_a_logger_file_of_any_width(read, log, copies):
    log = pd.concat([log.add_suffix(f"_{copy}") for copy in range(copies)], axis=1)
    names, body = log.to_csv(index=False).split("\n", 1)
    under = [",".join([row] * copies) for row in ("TS,rpm,Deg C,GU", ",,,Avg")]
    with pytest.warns(UserWarning, match="units"):
        table = read("\n".join(["TOA5,Shed,CR6,E77,Std.9,CPU:a,b,Hourly", names, *under, body]))
    assert_frame_equal(table, log)


def test_a_failed_first_run_is_no_row_of_units(read):
    with pytest.raises(ValueError, match="row 1 has 'failed'"):
        read("kind,a,b\nx,failed,failed\nx,1.5,2\ny,2.5,3\ny,3.5,7\n")


@pytest.mark.parametrize("encoding", ["gbk", "shift_jis", "utf-8-sig", "utf-16"])
@pytest.mark.filterwarnings("error")
def test_a_named_encoding(read, log, encoding):
    log = log.replace("alkyd", "水性").rename(columns={"resin": "材料"})
    content = log.to_csv(index=False).encode(encoding)
    assert_frame_equal(read(content, encoding=encoding.removesuffix("-sig")), log)
    for wrong in "ascii", "no such", "hex":
        with pytest.raises(ValueError, match="`encoding`"):
            read(content, encoding=wrong)


@pytest.mark.parametrize("inner", [".csv", ".xlsx"])
@pytest.mark.parametrize(
    ("suffix", "codec"), [(".gz", gzip), (".BZ2", bz2), (".xz", lzma), (".zst", zstd)]
)
def test_compressed_files(read, tmp_path, log, inner, suffix, codec):
    write_table(log, plain := tmp_path / f"plain{inner}")
    packed = codec.compress(plain.read_bytes())
    assert_frame_equal(read(packed, f"log{inner}{suffix}"), log)
    for broken in packed[:50], b"not packed":
        with pytest.raises(ValueError, match="cannot be unpacked"):
            read(broken, f"log{inner}{suffix}")


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_of_one_file(tmp_path, log, kind):
    (folder := tmp_path / "export").mkdir()
    write_table(log, folder / "log.tsv")
    (folder / "._log.tsv").write_bytes(b"\0")
    assert_frame_equal(read_table(shutil.make_archive(tmp_path / "a", kind, folder)), log)


def test_an_archive_of_several_files_lists_them(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("x.csv", "a\n1\n")
        archive.writestr("y.csv", "a\n2\n")
    with pytest.raises(ValueError, match=r"'x\.csv', 'y\.csv'"):
        read_table(tmp_path / "a.zip")


@pytest.mark.parametrize(
    ("name", "lines"), [("a.jsonl", True), ("a.json", True), ("a.json", False)]
)
def test_json_records(read, log, name, lines):
    assert_frame_equal(read(log.to_json(orient="records", lines=lines), name), log)


def test_nested_sparse_and_mixed_json(read):
    records = [{"p": {"lr": 0.1}, "y": 1.234, "ok": True}, {"p": {"lr": 0.2, "n": 3}, "y": "lost"}]
    table = read("\n\n".join(map(json.dumps, records)), "a.ndjson", missing="lost")
    ok = pd.array([True, None])
    expected = pd.DataFrame({"y": [1.234, None], "ok": ok, "p.lr": [0.1, 0.2], "p.n": [None, 3]})
    assert_frame_equal(table, expected, check_like=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 1}\n{"a": ', "Line 2"),
        ('{"a": {"0": 1}}', "each row"),
        ("[1]", "each row"),
        ("", "no rows"),
    ],
)
def test_other_json_is_refused(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content, "a.json")


def test_a_list_of_files(tmp_path, log):
    paths = [tmp_path / name for name in ("a.csv", "b.xlsx", "c.csv", "d.parquet")]
    for path, part in zip(paths, [log[:4], log[4:8].iloc[:, ::-1], log[:0], log[8:]], strict=True):
        write_table(part, path)
    assert_frame_equal(read_table(paths), log)
    write_table(log.drop(columns="cure"), paths[1])
    with pytest.raises(ValueError, match=r"b\.xlsx.*'cure'"):
        read_table(paths)


def test_files_are_typed_as_one(tmp_path):
    paths = tmp_path / "a.csv", tmp_path / "b.csv"
    paths[0].write_text("code,note,ok,mass\n1,,true,5 g\n2,,false,6 g\n")
    paths[1].write_text("code,note,ok,mass\n3a,wet,,7 g\n")
    table = read_table(paths)
    columns = {"code": ["1", "2", "3a"], "note": [None, None, "wet"]}
    expected = pd.DataFrame(columns | {"ok": pd.array([True, False, None]), "mass": [5, 6, 7]})
    assert_frame_equal(table, expected)
    assert table.attrs == {"romo_units": {"mass": "g"}}
    paths[1].write_text("code,note,ok,mass\n3a,wet,,7 kg\n")
    with pytest.raises(ValueError, match=r"'mass' is in kg.*in g"):
        read_table(paths)
