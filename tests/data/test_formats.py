"""Every file format gives the same arrays. The files in samples/ were written by R."""

import json
import random
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from bugspy.data import gather, gather_inits, read_data
from bugspy.errors import BugsError, BugsWarning
from tests.mutation import mutant

pytestmark = pytest.mark.filterwarnings("error::bugspy.errors.BugsWarning")

SAMPLES = Path(__file__).with_name("samples")
NAN = np.nan
CUBE = np.fromfunction(lambda i, j, k: 100 * i + 10 * j + k + 111, (2, 3, 4))


@pytest.fixture
def read(tmp_path):
    def read(text, name="data.txt", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return gather(tmp_path / name, **options)

    return read


def joined(values):
    return ", ".join(f"{value:g}" for value in values)


def test_three_dimensions_in_every_format(read, tmp_path):
    by_row, by_column = joined(CUBE.ravel()), joined(CUBE.ravel(order="F"))
    heading = " ".join(f"m[,{j},{k}]" for j in (1, 2, 3) for k in (1, 2, 3, 4))
    rows = "\n".join(joined(row.ravel()).replace(",", "") for row in CUBE)
    for text in [
        json.dumps({"m": CUBE.tolist()}),
        f"list(m = structure(.Data = c({by_row}), .Dim = c(2, 3, 4)))",
        f"list(m = structure(c({by_column}), dim = 2:4))",
        f"list(m = structure(c({by_column}), .Dim = c(2L, 3L, 4L)))",
        f"m <- structure(c({by_column}), .Dim = c(2, 3, 4))",
        f"m = array(c({by_column}), dim = c(2, 3, 4))",
        f"{heading}\n{rows}\nEND",
        ",".join(f'"{name}"' for name in heading.split()) + "\n" + rows.replace(" ", ","),
    ]:
        assert_array_equal(read(text).arrays["m"], CUBE, text)
    np.savez(tmp_path / "m.npz", m=np.asfortranarray(CUBE))
    assert_array_equal(read_data(tmp_path / "m.npz")["m"], CUBE)


def test_an_order_that_the_text_leaves_open_must_be_given(read):
    text = "list(m = structure(c(1, 2, 3, 4), .Dim = c(2, 2)))"
    with pytest.raises(BugsError, match="array_order"):
        read(text)
    assert read(text, array_order="row").arrays["m"][0, 1] == 2
    assert read(text, array_order="column").arrays["m"][0, 1] == 3
    with pytest.warns(BugsWarning, match="column by column"):
        assert read("m <- structure(.Data = c(1, 2, 3, 4), .Dim = c(2, 2))").arrays["m"][0, 1] == 3


@pytest.mark.parametrize("name", ["dump.R", "dput.txt", "list.rds", "workspace.RData"])
def test_r_variables(name):
    arrays = gather(SAMPLES / name).arrays
    assert_array_equal(arrays["cube"], CUBE)
    assert_array_equal(arrays["named"], [[1, 3, 5], [2, 4, 6]])
    assert arrays["N"].shape == () and arrays["N"] == 3


def test_r_sequences_tables_and_series():
    assert {name: array.tolist() for name, array in gather(SAMPLES / "classes.rds").arrays.items()} == {
        "down": [10, 9, 8, 7, 6, 5, 4, 3, 2, 1],
        "counts": [[1, 1], [0, 1]],
        "series": [[1, 4], [2, 5], [3, 6]],
        "partly": [[1, 3], [2, 4]],
    }


def test_r_escapes_in_text(read):
    assert read(r'x <- c("caf\u00e9", "\U0001f426", "a\rb", "\"")').labels["x"] == ('"', "a b", "caf\xe9", "\U0001f426")


@pytest.mark.parametrize(
    "path", sorted(p for p in SAMPLES.iterdir() if p.stem not in ("make_samples", "inits", "classes"))
)
def test_r_columns(path):
    dataset = gather(path)
    expected = {"y": [1.5, NAN, -2e-8], "count": [1, NAN, 3], "alive": [1, NAN, 0], "site": [2, NAN, 1]}
    for name, values in expected.items():
        assert_array_equal(dataset.arrays[name], values, name)
    if path.suffix in (".csv", ".dat"):
        assert dataset.guessed == {"site", "dose"}
    else:
        assert (dataset.guessed, dataset.labels["dose"]) == ({"site"}, ("low", "mid", "high"))
        assert_array_equal(dataset.arrays["dose"], [3, 1, NAN])


def test_r_inits():
    first, second = gather_inits(SAMPLES / "inits.rds", 2)
    assert (first.arrays, first.seed, second.arrays, second.seed) == ({"mu": 1}, 7, {"mu": 2}, None)


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1.5,2\nNA,-4\n",
        "\ufeffx,y\r\n1.5,2\r\n,-4\r\n",
        "x;y\r1,5;2\r;-4",
        "x\ty\n\n1,5\t2\n\t\n.\t-4\n",
        'x , y\n"1,5", 2\n#N/A, \u22124\n',
        "Trial 3,,\n,,\nx,y,\n1.5,2,\n,,\n,-4,\n,,\n",
        "Results, second trial\nx,y\n1.5,2\nNA,-4\n",
        "sep=;\nx;y\n1,500;2\nNA;-4\n",
        "# note\n  x    y\n1.5    2\n NA   -4\n",
        "x,y\n(kg),[1/s]\n1.5,2\nNA,-4\n",
        "x;y\n1,5;2\n;-4\n\nTotal;-2\n;\n",
        "x;y\n1.5;2.000\n;-4\n",
        ",x,y\n0,1.5,2\n1,,-4\n",
        "Title\nx[]  y[ ] # note\n1.5 2 # END\nNA\n-4 END\nMore text",
        "x[]\ty[]\n1.5\t2\nNA\t-4\n",
        "x[],y[]\n1.5,2\nNA,-4\nEND\n",
        "Data for N = 2 (a list)\nlist (x = c(+1.5, # (first)\n NA,), 'y' = c(2L, -4),)\nThe end",
        "list(x = c(15e-1, NA_real_))\ny[]\n2\n-4\nEND",
        "x = c(0x1.8p+0, NaN); `y` <- as.integer(c(a = 2.7, b = -4))",
        "d <- data.frame(x = c(1.5, NA), y = c(2, rep(-4, 1)))",
        '[{"x": 1.5, "y": 2}, {"y": -4}]',
        '{"x": [1.5, "NA"], "y": ["2", "-4"]}',
        b"# caf\xe9\nlist(x = c(1.5, NA), y = c(2, -4))",
    ],
)
def test_files_as_people_save_them(read, text):
    dataset = read(text)
    assert list(dataset.arrays) == ["x", "y"] and not dataset.labels
    assert_array_equal(dataset.arrays["x"], [1.5, NAN])
    assert_array_equal(dataset.arrays["y"], [2, -4])


def test_a_row_of_na_is_kept(read):
    assert_array_equal(read("x,y\n1,2\nNA,NA\n,\n3,4\n").arrays["x"], [1, NAN, 3])


def test_rows_that_only_look_like_margins_are_kept(read):
    assert read("kind,y\ntotal,5\npartial,1\ntotal,3\n").arrays["y"].tolist() == [5, 1, 3]
    assert read("x,y\n1,0\n0,1\n0,0\n1,1\n").arrays["y"].tolist() == [0, 1, 0, 1]
    assert read("site,y\na,<0.5\nb,2\n").labels["site"] == ("a", "b")
    assert_array_equal(read('x\n1\n""\n2\n\n').arrays["x"], [1, NAN, 2])


def test_numbers_are_read_to_the_last_bit(read):
    for values in (np.random.default_rng(0).lognormal(0, 30, 200).tolist(), [2**31, 2**53 - 1, 16777217], [1e-05, 2]):
        words = list(map(repr, values))
        for text in (f"x <- c({','.join(words)})", "\n".join(["x[]", *words]), "\n".join(["x", *words])):
            assert read(text).arrays["x"].tolist() == values


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no data"),
        ("list(m = structure(.Data = c(1, 2, 3), .Dim = c(2, 2)))", "of m: there are 3 values"),
        ("list(x = c(1, 2,\n y = c(3, 4))", "line 1: In the value of x: this c( is never closed"),
        ("list(x = c(1, 2)), y = 3)", "spare )"),
        ("list(x = c(1 2))", "a comma"),
        ("list(x = c(1,,2))", "Write NA"),
        ("list(x = c(1, \u20132))", "en dash"),
        ("list(x = 1, 2)", "no name"),
        ("x <- c(1, 2\ny <- 3", "line 1"),
        ("x <- rnorm(10)", "R code"),
        ("x <- 1/3", "name <- value"),
        ("x <- 1:1e12", "at most"),
        ("x <- matrix(0, 1e6, 1e6)", "at most"),
        ("x <- " + "c(" * 100_000, "nested"),
        ("[" * 100_000, "nested"),
        ("m[,999999999]\n1\nEND", "cells"),
        ("m[,1] m[,2]\n1 2\n3\nEND", "line 3"),
        ("x[] y[]\n1,5 2\nEND", "1,5 is not a number"),
        ("x[]\ty[]\n1\t\n\t2\nEND", "empty cell"),
        ('{"x": [[1, 2], [3]]}', "row 2 has 1"),
        ('{"x": [1, NA]}', "null"),
        ("1,2\n3,4\n", "name the columns"),
        ("x,x\n1,2\n", "Two columns"),
        ("x,y\n1,2\n3\n5,6\n", "line 3"),
        ("x,y\n1,2\n3,4,5\n", "line 3"),
        ("x,y\n1,5,2\n3,5,4\n", "line 2"),
        ("x,y\n1,2\n".encode("utf-16"), "UTF-16"),
        ("site,y\na,1\nb,2\nTotal,4\n", 'line 4: This row is called "Total"'),
        ("site,y\na,1\nb,2\nMean,1.5\n", 'line 4: This row is called "Mean"'),
        ("site,x,y\na,1,5\nb,2,6\nc,4,1\nGesamt,7,12\n", "line 5: Each number in this last row"),
        ("site,y\n-,\na,1\nb,2\n", 'line 2: This row has "-"'),
        ("x,y\n,kg\n1,2\n", 'line 2: This row has "kg"'),
        ("x;y\n" + "4;5\n" * 300 + "1.200;3\n", "line 302: The point in 1.200"),
        ("x\n1\n\n2\n", "line 3: In a file with one column"),
        ("x,\n,\n1,\n2,\n", "line 2: In a file with one column"),
        (b"CDOo\0\0\0\0", "save it as plain text"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_refusals(read, text, words):
    with pytest.raises(BugsError, match=re.escape(words)):
        read(text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("list(x = 1, x = 2)", "twice"),
        ("list(x = 1)\nlist(mu = 0)", "first list"),
        ("m[,1] m[,2]\n1 2 3\n4\nEND", "uneven"),
    ],
)
def test_doubts_are_voiced(read, text, words):
    with pytest.warns(BugsWarning, match=words):
        read(text)


def test_pickles_and_damaged_files_are_refused(read, tmp_path):
    np.savez(tmp_path / "objects.npz", x=np.array([{}], dtype=object))
    with pytest.raises(BugsError, match="Pickled"):
        read_data(tmp_path / "objects.npz")
    for name in ("bad.npz", "bad.rds"):
        with pytest.raises(BugsError, match="cannot be read"):
            read((SAMPLES / "list.rds").read_bytes()[:90], name)
    with pytest.raises(BugsError, match=r"Did you mean bad\.rds"):
        read_data(tmp_path / "bad.rsd")


def test_any_text_gives_data_or_an_error():
    samples = [(SAMPLES / name).read_text() for name in ("dput.txt", "frame.txt", "frame2.csv", "frame.dat")]
    samples += [
        "x <- rep(c(1, 2), each = 2); m <- matrix(1:4, 2, byrow = TRUE)",
        "f <- factor(c('a', 'b'))\nk <- cbind(1:2, 3:4)",
        "list(m = structure(.Data = c(1, 2, 3, 4), .Dim = c(2, 2)))\ny[] m[,1] m[,2]\n1 2 3\nEND\n",
        '{"x": [[1, null], [2, 3]], "g": ["a", "b"], "N": 2}',
        "x,y\n1,a\n2,b\n",
    ]
    pieces = [re.findall(r"<-|[\w.]+|\s+|.", sample) for sample in samples]
    extra = [*{word: 0 for words in pieces for word in words}, "NULL", "1e999", "0", "-", "#", "list()", "c()", "\t"]
    rng = random.Random(3)
    read = 0
    for _ in range(2500):
        text = mutant(rng.choice(pieces), extra, rng)
        try:
            with warnings.catch_warnings(action="ignore", category=BugsWarning):
                arrays = gather(text + "\n").arrays
        except BugsError as error:
            assert str(error)
        else:
            read += 1
            assert all(isinstance(a, np.ndarray) and a.dtype == np.float64 for a in arrays.values())
    assert read > 200
