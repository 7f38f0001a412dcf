import gc
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from drodsl.data.table import PANDAS_VERSION

X = np.array([[1.0, 0.0], [0.0, 2.5], [3.0, 0.0]])
Y = np.array(["b", "a", "b"])


def table():
    return pd.DataFrame(X.copy(), columns=["u", "v"]).assign(kind=Y)


@pytest.mark.skipif(PANDAS_VERSION < (3, 0), reason="views need copy-on-write")
def test_features_are_a_view(load):
    frame = table()
    assert np.shares_memory(load(frame, x="except kind", y="kind").random, frame["u"].to_numpy())


@pytest.mark.parametrize("x", ["except", "u, v", "v, u", "u"])
def test_later_changes_to_a_frame_do_not_reach_the_samples(load, x):
    frame = pd.DataFrame(X.copy(), columns=["u", "v"])
    features = load(frame, x=x).random[:]  # outlives its Samples
    before = features.tolist()
    gc.collect()
    frame.iloc[0, 0] = 99.0
    frame *= 2
    assert features.tolist() == before


def test_later_changes_to_arrays_do_not_reach_the_samples(load):
    array, matrix = X.copy(), sparse.csr_array(X)
    loaded = [load(array), load({"x": array}), load({"u": array[:, 0], "v": array[:, 1]}), load(matrix)]
    array[:], matrix.data[:] = 9, 9
    assert all(sparse.csr_array(samples.random).toarray().tolist() == X.tolist() for samples in loaded)


@pytest.mark.parametrize(
    "column",
    [
        [True, False],
        [Decimal("1.0"), Decimal(0)],
        pd.array([1, 0], dtype="Int64"),
        pd.array([True, False], dtype="boolean"),
        pd.array([1, 0], dtype="float64[pyarrow]"),
        pd.Categorical([1, 0], categories=[1, 0]),
        np.array([1, 0], dtype=np.float32),
        np.array([np.int8(1), " 0 "], dtype=object),
    ],
)
def test_types_that_hold_numbers(load, column):
    features = load(pd.DataFrame({"u": column})).random
    assert features.dtype == np.float64
    assert features.tolist() == [[1], [0]]


@pytest.mark.parametrize(
    ("column", "words"),
    [
        ([1, np.nan], "t, row 1, column `u`: the value is missing"),
        (pd.array([1, None], dtype="Int64"), "row 1"),
        (pd.Categorical([1, None]), "row 1"),
        ([Decimal(1), Decimal("NaN")], "row 1"),
        (np.array([1, pd.NaT], dtype=object), "row 1"),
        (np.array([1, 10**400], dtype=object), "not finite"),
        (pd.arrays.SparseArray([1, np.nan]), "row 1"),
        ([1 + 2j, 0], "complex"),
        (pd.to_datetime(["2024-01-01", None]), "dates"),
        (pd.to_timedelta([1, 2], unit="D"), "dates or times"),
        ([[1], [2]], "not numbers"),
    ],
)
def test_types_that_do_not(refusal, column, words):
    assert words in str(refusal(pd.DataFrame({"u": pd.Series(column, dtype=getattr(column, "dtype", None))})))


def test_a_sum_that_overflows_is_no_error(load):
    assert load(np.full((2, 2), 1e308)).random.min() == 1e308


def test_arrays_are_named_by_position(load, refusal):
    samples = load([[1, 2, "b"], [3, 4, "a"]], x="x1, 0", y="x2")
    assert samples.random.tolist() == [[2, 1], [4, 3]]
    assert samples.random_columns == ("1", "0")
    assert samples.label.codes.tolist() == [1, 0]
    assert "taken to be u, v" in load(X, x="u, v").notes[0]
    assert '{"x": ..., "y": ...}' in str(refusal(X, x="except kind", y="kind"))


@pytest.mark.parametrize(
    "source", [None, 5, [[1, 2], [3]], np.zeros((2, 2, 2)), np.zeros((0, 2)), {}, np.ma.masked_equal(X, 3)]
)
def test_what_is_no_table(refusal, source):
    assert refusal(source).diagnostics[0].code in ("bad-table", "ragged-row", "no-rows", "empty-cell")


@pytest.mark.parametrize(
    "source",
    [
        sparse.coo_matrix(X),
        sparse.csr_array(([0.5, 0.5, 2.5, 3], [0, 0, 1, 0], [0, 2, 3, 4])),
        pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
        pd.DataFrame({"u": pd.arrays.SparseArray(X[:, 0], fill_value=1), "v": X[:, 1]}),
    ],
)
def test_sparse_stays_sparse(load, source):
    features = load(source).random
    assert isinstance(features, sparse.csr_array)
    assert features.nnz == 3
    assert features.toarray().tolist() == X.tolist()


def test_a_matrix_too_large_to_be_dense(load, refusal):
    matrix = sparse.eye_array(100_000, format="csr")
    assert load({"x": matrix, "y": np.arange(100_000) % 2}, x="except kind", y="kind").random.nnz == 100_000
    matrix.data[7] = np.inf
    assert "row 7, column `7`" in str(refusal(matrix))


@pytest.mark.parametrize("x", ["except kind", "u, v"])
@pytest.mark.parametrize(
    "source",
    [
        {"x": X, "y": Y},
        {"x": X.tolist(), "y": Y[:, None]},
        {"x": X, "kind": Y},
        {"x": table(), "y": table()["kind"]},
        {"u": X[:, 0], "v": X[:, 1], "y": Y},
        {"u": X[:, 0], "v": X[:, 1], "kind": Y},
    ],
)
def test_mappings(load, source, x):
    samples = load(source, x=x, y="kind", by="kind")
    assert samples.random.tolist() == X.tolist()
    assert samples.label.column == "kind"
    assert samples.label.codes.tolist() == samples.categories["kind"].codes.tolist() == [1, 0, 1]


def test_bad_mappings(refusal):
    model = {"x": "u, v", "y": "kind"}
    assert "number of rows" in str(refusal({"x": X, "y": Y[:2]}, **model))
    assert "has 1 column" in str(refusal({"x": X[:, :1], "y": Y}, **model))
    assert "declares no `X`" in str(refusal({"X": X, "y": Y}, **model))
    assert "different indexes" in str(refusal({"x": table(), "y": table()["kind"][::-1]}, **model))
    assert "given twice" in str(refusal({"x": X, "y": Y, "kind": Y[::-1]}, **model))


def test_given_and_weights(load, refusal):
    samples = load(table(), x=None, g="v", p="u")
    assert samples.random.shape == (3, 0)
    assert samples.weights.tolist() == pytest.approx([0.25, 0, 0.75])
    assert samples.facts.ranges == {"g": (0, 2.5)}
    assert "row 0, column `u`: the weight -1 is negative" in str(
        refusal(table().assign(u=-X[:, 0]), x="v", p="u")
    )
    assert "every weight is zero" in str(refusal(table().assign(u=0), x="v", p="u"))


def test_a_column_has_one_role(refusal):
    failure = refusal(table(), y="kind")
    assert [diagnostic.code for diagnostic in failure.diagnostics] == ["column-used-twice"]
    assert "t[except kind]" in str(failure)
    assert "twice" in str(refusal(table(), x="u, U"))
    assert "both `x` and part of `g`" in str(refusal(table(), x="u", g="u"))


@pytest.mark.parametrize(
    ("labels", "names", "codes"),
    [
        (["10", "9", "9.0"], ("9", "10"), [1, 0, 0]),
        ([1, 1.0, "1", -1], (-1, 1), [1, 1, 1, 0]),
        (["Zebra", "ant", " zebra", "Zebra"], ("ant", "Zebra"), [1, 0, 1, 1]),
        (["\u00e9", "e\u0301", "a"], ("a", "\u00e9"), [1, 1, 0]),
        ([True, False], (False, True), [1, 0]),
        ([2**60, 2**60 + 1], (2**60, 2**60 + 1), [0, 1]),
        (pd.Categorical(["b", "a"], categories=["c", "b", "a"]), ("a", "b"), [1, 0]),
    ],
)
def test_classes(load, labels, names, codes):
    label = load(pd.DataFrame({"kind": labels}), x=None, y="kind").label
    assert (label.names, label.codes.tolist()) == (names, codes)


@pytest.mark.parametrize(
    ("usual", "stray"),
    [
        (["versicolor", "virginica"], "versicolour"),
        (["setosa", "versicolor", "virginica"], "virgnica"),
        (["yes", "no"], "1"),
        (["yes", "no"], "Y"),
        (["cat", "dog"], "2"),
        (["cat", "dog"], "NA"),
        (["cat", "dog"], "kind"),
        ([0, 1], "unknown"),
        (["high risk", "low risk"], "high-risk"),
    ],
)
def test_a_stray_spelling_is_kept_with_a_note(load, usual, stray):
    samples = load({"kind": [*usual * 20, stray]}, x=None, y="kind")
    assert len(samples.label.names) == len(usual) + 1
    assert f"row {20 * len(usual)}, column `kind`: the class `{stray}`" in samples.notes[0]


@pytest.mark.parametrize(
    "names",
    [
        ["class 1", "class 2", "class 3"],
        ["normal", "unsure", "abnormal"],
        ["A", "AA", "AAA"],
        ["stage i", "stage ii", "stage iii"],
        ["cat", "dog", "eel"],
        [0, 1, 2],
    ],
)
def test_a_rare_class_is_kept_with_a_note(load, names):
    samples = load({"kind": names[:2] * 20 + names[2:]}, x=None, y="kind")
    assert set(samples.label.names) == set(names)
    assert f"`{names[2]}` (1 row)" in samples.notes[0]


@pytest.mark.parametrize("labels", [np.linspace(0, 1, 8), np.arange(300) // 2, np.arange(20_000)])
def test_a_measurement_is_no_label(refusal, labels):
    assert "continuous" in str(refusal({"kind": labels}, x=None, y="kind"))
