import gzip
import io
import tarfile
import zipfile

import numpy as np
import pandas as pd
import pytest

from tmanom.errors import InputError
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import read_traffic
from tmanom.traffic.matrix import Flow

COUNTED = {"start": "2026-03-14", "step": "5min"}


def load(*sources, **options):
    return read_traffic(sources, ReadOptions(**options))


def assert_same_bins(matrix, reference):
    first = reference.row_at(matrix.start)
    assert (matrix.flows, matrix.step) == (reference.flows, reference.step)
    np.testing.assert_allclose(matrix.values, reference.values[first:][: len(matrix)], rtol=1e-5)


def test_the_abilene_sample_equals_the_published_conversion(shared):
    matrix = load(shared / "samples/abilene")
    assert len(matrix) == 36
    assert_same_bins(matrix, load(shared / "data/abilene-2004.parquet"))
    raw = np.loadtxt(shared / "samples/abilene/X01")
    np.testing.assert_allclose(matrix.estimates, raw[:, 4::5] * 800 / 300, rtol=1e-6)


def test_the_totem_sample_equals_the_published_conversion(shared):
    matrix = load(shared / "samples/totem")
    assert len(matrix) == 4
    assert_same_bins(matrix, load(shared / "data/geant-2005.parquet"))


def test_the_matrix_per_file_sample_has_abilenes_scale_and_shape(shared):
    folder = shared / "samples/matrix-per-file"
    matrix, march = load(folder), load(shared / "data/abilene-2004.parquet")
    stated = [np.loadtxt(path, delimiter=",").sum() * 8e9 for path in sorted(folder.iterdir())]
    np.testing.assert_allclose(matrix.values.sum(axis=1), stated, rtol=1e-5)
    assert (matrix.start, matrix.flows) == (pd.Timestamp("2004-09-09", tz="UTC"), march.flows)
    assert 0.5 < stated[0] / np.median(march.values.sum(axis=1)) < 2
    usual, cells = np.median(march.values, axis=0), matrix.values[0].reshape(12, 12)
    as_read, transposed = (np.corrcoef(each.ravel(), usual)[0, 1] for each in (cells, cells.T))
    assert as_read > max(transposed, 0.8)


def write_week(path, rows, level):
    np.savetxt(path, np.tile(np.arange(5) + level, (rows, 144)) * 3, fmt="%d")


def test_abilene_weeks_keep_their_dates_and_the_later_wins_the_shared_day(tmp_path, caplog):
    write_week(tmp_path / "X20", 2016, 10)
    write_week(tmp_path / "X21.gz", 300, 20)
    matrix = load(tmp_path, abilene_estimate="simple-tomogravity")
    assert matrix.start == pd.Timestamp("2004-08-07", tz="UTC")
    assert matrix.values[:, 0].tolist() == [80] * 1728 + [160] * 300
    assert matrix.estimates[[0, -1], 0].tolist() == [96, 176]
    assert "X21.gz: an earlier file has other values" in caplog.text


def test_abilene_extracts_renamed_and_truncated_weeks(tmp_path):
    np.savetxt(tmp_path / "X03.txt", np.full((2, 144), 3))
    extract = load(tmp_path / "X03.txt")
    assert (str(extract.start.date()), extract.values.max(), extract.estimates) == (
        "2004-04-02",
        8,
        None,
    )
    path = tmp_path / "week"
    write_week(path, 3, 1)
    with pytest.raises(InputError, match="Give --start"):
        load(path)
    assert load(path, start="2004-03-08").end == pd.Timestamp("2004-03-08 00:15Z")
    path.write_text(path.read_text()[:-50])
    with pytest.raises(InputError, match="cut short"):
        load(path)


def sndlib(minute, demands):
    body = "".join(
        f"<demand><source>{a}</source><target>{b}</target>"
        f"<demandValue> {value} </demandValue></demand>"
        for a, b, value in demands
    )
    return (
        '<?xml version="1.0" encoding="ISO-8859-1"?>\n<network xmlns="http://sndlib.zib.de/network">'
        f"<meta><granularity>5min</granularity><time>20040301-00{minute:02}</time>"
        f"<unit>MBITPERSEC</unit></meta><demands>{body}</demands></network>"
    )


@pytest.mark.parametrize("packing", ["folder", "tgz", "zip"])
def test_sndlib_from_a_folder_or_its_archive(tmp_path, packing):
    files = {
        "c.xml": sndlib(0, [("a", "b", 1.5), ("b", "a", 2)]),
        "b.xml": sndlib(5, []),
        "a.xml": sndlib(10, [("b", "a", 3)]),
        "README": "Demands",
        "._a.xml": "\0",
    }
    source = folder = tmp_path / "set"
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    if packing == "tgz":
        with tarfile.open(source := tmp_path / "set.tgz", "w:gz") as archive:
            archive.add(folder, "./set")
    elif packing == "zip":
        with zipfile.ZipFile(source := tmp_path / "set.zip", "w") as archive:
            for name, text in files.items():
                archive.writestr(name, text)
    matrix = load(source)
    assert (matrix.start, matrix.flows) == (
        pd.Timestamp("2004-03-01", tz="UTC"),
        (("a", "b"), ("b", "a")),
    )
    np.testing.assert_array_equal(matrix.values, [[1.5e6, 2e6], [np.nan, np.nan], [0, 3e6]])


def test_matrices_take_their_times_from_their_names(tmp_path):
    (tmp_path / "tm-20260314-0005.txt").write_text("5 6\n7 8\n")
    (tmp_path / "tm-20260314-0000.txt").write_text("1,5;2\n3;\n")
    matrix = load(tmp_path, node_names="y, x")
    assert matrix.flows[1] == Flow("x", "y")
    np.testing.assert_array_equal(matrix.values, [[np.nan, 3, 2, 1.5], [8, 7, 6, 5]])


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize(
    "files",
    [
        ["0 1 2 3\n4 5 6 7\n"],
        ["0,1,2,3\n", "4,5,6,7\n"],
        ["0 1\n2 3\n", "4 5\n6 7\n"],
        [npy(np.arange(8).reshape(2, 4))],
        [gzip.compress(npy(np.arange(8.0).reshape(2, 2, 2)))],
    ],
)
def test_bare_numbers_need_start_and_step(read, files):
    matrix = read(*files, **COUNTED)
    assert matrix.values.tolist() == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert (str(matrix.flows[1]), matrix.end) == ("N1->N2", pd.Timestamp("2026-03-14 00:10Z"))
    with pytest.raises(InputError, match="--start and --step"):
        read(*files)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 2 3\n", "every pair of nodes"),
        (npy(np.arange(4)), "every pair of nodes"),
        (npy(np.array([{}])), "not a whole array of numbers"),
        (npy(np.ones((9, 4)))[:-8], "not a whole array"),
        (sndlib(0, [("a", "b", 1)])[:-9], "cut short"),
        (sndlib(0, [("a", "b", "x")]), "is not a number"),
        (sndlib(0, [("a", "b", -1)]), "negative"),
        ('<!DOCTYPE n [<!ENTITY a "aaaa">]><network>&a;</network>', "DOCTYPE"),
        ('<!DOCTYPE n [<!ENTITY a "aaaa">]><network>&a;</network>'.encode("utf-16"), "DOCTYPE"),
        ("<html></html>", "its root is <html>"),
        ("<domain/>", "--routing"),
    ],
)
def test_bad_files_get_a_message(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, **COUNTED)
