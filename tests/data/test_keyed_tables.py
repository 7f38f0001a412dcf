"""Params and samples that are looked up by key, against values written by hand or from pandas."""

import numpy as np
import pandas as pd
import pytest

import drodsl

RNG = np.random.default_rng(11)
STORES = ["York", "Bath", "St Albans"]
WIDE = pd.DataFrame(RNG.uniform(3, 40, (9, 3)).round(2), columns=STORES).rename_axis("week")
LONG = WIDE.melt(var_name="store", value_name="units", ignore_index=False).reset_index()
LONG = LONG.iloc[RNG.permutation(len(LONG))]
SHOPS = pd.DataFrame({"shop": STORES, "margin": [5.3, 2.9, 8.1]})
NEWSVENDOR = """data shops = "shops.csv"
data sales = "sales.csv"
set Stores = shops[shop]
param margin[Stores] = shops[margin]
{}
var order[Stores] >= 0
ambiguity P = {}
maximize worst(P) E[margin @ min(order, demand)] - 2 * sum(order)"""
BY_POSITION = """data sales = "sales.csv"
random demand = sales
var order[3] >= 0
ambiguity P = {}
maximize worst(P) E[[5.3, 2.9, 8.1] @ min(order, demand)] - 2 * sum(order)"""
IN_LONG = "random demand[Stores] = sales[units] by store per week"


def reported(text, data=None, **params):
    result = drodsl.loads(text).compile(data, params).solve()
    return np.asarray(result.reports["a"]), result.messages


def files(folder, **contents):
    for name, text in contents.items():
        (folder / f"{name}.csv").write_text(text, encoding="utf-8")
    return {name: folder / f"{name}.csv" for name in contents}


@pytest.mark.parametrize("ambiguity", ["wasserstein(1.7, norm = l1)", "kl(0.21)", "marginals()"])
@pytest.mark.parametrize(
    ("declaration", "sales"),
    [
        (IN_LONG, LONG),
        (IN_LONG, LONG.set_index(["week", "store"])),
        ("random demand[Stores] = sales", WIDE[STORES[::-1]].assign(note="x")),
        ("random demand[Stores] = sales", WIDE.to_numpy()),
        ("random demand = sales", WIDE[STORES[::-1]]),
    ],
)
def test_every_layout_gives_the_model_by_position(declaration, sales, ambiguity):
    named = drodsl.loads(NEWSVENDOR.format(declaration, ambiguity)).compile({"shops": SHOPS, "sales": sales})
    plain = drodsl.loads(BY_POSITION.format(ambiguity)).compile(WIDE)
    assert named.solve().objective == pytest.approx(plain.solve().objective)


def test_a_long_table_has_samples_over_two_sets_with_weights_and_given_values():
    rows = pd.MultiIndex.from_product([[2021, 2022], [1, 2], ["b", "a"], [7, 5]], names=[*"ywkh"])
    table = pd.DataFrame({"v": RNG.normal(size=16)}, rows).reset_index().drop(index=5)
    table = table.assign(p=table.y - 2020 + table.w, g=0.3 * table.w)
    text = """data t = "t.csv"
    set K = t[k]
    set H = t[h]
    random d[K, H] = t[v] per (y, w) default 0.5
    given g = t[g] per (y, w)
    weight p = t[p] per (y, w)
    report a = E[g * d]"""
    wide = table.pivot(index=["y", "w"], columns=["k", "h"], values="v").fillna(0.5)
    wide = wide[[("b", 5), ("b", 7), ("a", 5), ("a", 7)]]
    expected = np.average(wide.to_numpy() * [[0.3], [0.6], [0.3], [0.6]], axis=0, weights=[2, 3, 3, 4])
    assert reported(text, table)[0].ravel() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("column", "order"),
    [
        ("10\n9\n-1.5", [2, 1, 0]),
        ("b\nc\na", [0, 1, 2]),
        ("2024-02-01\n2023-12-31\n2024-01-15", [1, 2, 0]),
        ("01/02/2024\n31/12/2023\n15/01/2024", [1, 2, 0]),
        ("2/1/2024\n12/31/2023\n1/15/2024", [1, 2, 0]),
        ("2024-02\n2023-12\n2024-01", [1, 2, 0]),
        ("010\n009\n100", [1, 0, 2]),
        ("NA\nEU\nTotal Ltd", [0, 1, 2]),
    ],
)
def test_numbers_and_dates_are_sorted_and_text_keeps_its_order(tmp_path, column, order):
    rows = "".join(f"{key},{k}\n" for k, key in enumerate(column.split("\n")))
    text = 'data t = "t.csv"\nset S = t[key]\nparam v[S] = t[v]\nreport a = v'
    assert reported(text, files(tmp_path, t="key,v\n" + rows))[0].tolist() == order


def test_a_wide_param_takes_only_the_cells_that_it_needs(tmp_path):
    data = files(tmp_path, t="town,b,a,remark\na,1.5,,far\nB ,,2.5,near\nc,9,9,\n")
    text = 'data t = "t.csv"\nset T = ["a", "b"]\nparam d[T, T] = t by town default 7\nreport a = d'
    values, messages = reported(text, data)
    assert values.ravel().tolist() == [7, 1.5, 2.5, 7]
    assert any("`c`" in message for message in messages)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("k,v\noak,1\npyne,2\n", r"(?s)no value for the key `pine`.*t.csv, line 3 has `pyne`"),
        ("k,v\noak,1\npine,2\nOAK,3\n", r"t.csv, line 4: the key `oak` occurs twice, here and on line 2"),
        ("k,v\noak,1\npine,\n", r"t.csv, line 3: the cell is empty for the key `pine`"),
        ("k,v\noak,1\n,2\npine,3\n", r"t.csv, line 3, column `k`: the key is missing"),
        ("k,v\noak,1\npine,two\n", r"t.csv, line 3, column `v`: `two` is not a number"),
    ],
)
def test_a_bad_key_is_named_with_its_line(tmp_path, contents, message):
    text = 'data t = "t.csv"\nset S = ["oak", "pine"]\nparam v[S] = t[v] by k\nreport a = v'
    with pytest.raises(drodsl.DroError, match=message):
        reported(text, files(tmp_path, t=contents))


@pytest.mark.parametrize(
    ("declaration", "sales", "message"),
    [
        (IN_LONG, LONG.iloc[1:], f"no value for the key `{LONG.week.iloc[0]}, {LONG.store.iloc[0]}`"),
        (IN_LONG + "\nweight p = sales[units] per week", LONG, "has both"),
        (IN_LONG + "\ngiven g = sales[week]", LONG, "the same `per`"),
        ("random demand[Stores] = sales[units] by store", LONG, "per week"),
        ("random demand[Stores] = sales", WIDE.rename(columns={"Bath": "Bathe"}), "(?s)`Bath`.*`Bathe`"),
        ("random demand = sales", WIDE.rename(columns={"Bath": "Bathe"}), "(?s)not the members.*`Bathe`"),
        ("random demand = sales", WIDE.set_axis([*"abc"], axis=1), "not the members of `Stores`"),
    ],
)
def test_samples_that_do_not_fit_their_set_are_refused(declaration, sales, message):
    with pytest.raises(drodsl.DroError, match=message):
        drodsl.loads(NEWSVENDOR.format(declaration, "kl(0.1)")).compile({"shops": SHOPS, "sales": sales})


def test_dates_whose_order_is_in_doubt_are_refused(tmp_path):
    text = 'data t = "t.csv"\nset S = t[day]\nreport a = len(S)'
    with pytest.raises(drodsl.DroError, match="day or the month first"):
        reported(text, files(tmp_path, t="day,v\n01/02/2024,1\n02/01/2024,2\n"))


GRID = pd.DataFrame([[1.5, 2.5], [3.5, 4.5]], pd.Index(["pine", "oak"], name="Woods"), [2, 1])


@pytest.mark.parametrize(
    "value",
    [
        GRID,
        GRID.stack(),
        GRID.rename_axis(columns="Weeks").T.stack(),
        GRID.stack().to_dict(),
        [[4.5, 3.5], [2.5, 1.5]],
        "[[4.5, 3.5], [2.5, 1.5]]",
    ],
)
def test_a_param_without_a_value_takes_one_by_its_labels(value):
    text = 'set Woods = ["oak", "pine"]\nset Weeks = 1..2\nparam c[Woods, Weeks]\nreport a = c'
    assert reported(text, c=value)[0].ravel().tolist() == [4.5, 3.5, 2.5, 1.5]


def test_a_param_can_change_a_set():
    text = "param T = 3\nset Weeks = 1..T\nparam S[T, T]\nreport a = sum(t * S[t - 1, 0] for t in Weeks)"
    problem = drodsl.loads(text).compile(params={"S": 2})
    assert (problem.solve()["a"], problem.with_params({"T": 4}).solve()["a"]) == (12, 20)


def test_a_replaced_value_need_not_fit_a_changed_set():
    text = "param T = 2\nset Weeks = 1..T\nparam c[Weeks] = [1, 2]\nreport a = sum(t * c[t] for t in Weeks)"
    assert reported(text, T=3, c=[1.5, 2.5, 3.5])[0] == 17


def test_classes_are_matched_with_a_set_by_name():
    table = pd.DataFrame({"y": [*"bcab"], "g": [0.3, 0.7, 1.1, 1.9]})
    text = """data t = "t.csv"
    label y = t[y]
    given g = t[g]
    set Classes = t[y]
    param cost[Classes] = [2, 3, 5]
    report a = E[g * cost[y]]"""
    assert reported(text, table)[0] == pytest.approx((0.6 + 2.1 + 5.5 + 3.8) / 4)


PAIRED = """data s = "s.csv"
data t = "t.csv"
set Keys = s[key]
param v[Keys] = t[v] default 0
report a = v"""
HOURS = pd.date_range("2024-03-05", periods=6, freq="h", tz="UTC")


@pytest.mark.parametrize(
    ("members", "keys", "expected"),
    [
        (["01/05/2024", "01/06/2024", "01/13/2024"], ["01/06/2024"], [0, 1, 0]),
        (["05/01/2024", "06/01/2024"], ["13/01/2024", "06/01/2024", "05/01/2024"], [3, 2]),
        (HOURS[2:4].tz_convert("Etc/GMT-1"), HOURS, [3, 4]),
        (["2024-03-05T03:00+01:00", "2024-03-05T02:00+01:00"], HOURS, [2, 3]),
        (["2024-03-05 01:00"], HOURS, [2]),
        (["8:00", "10:30"], pd.to_datetime(["10:30", "08:00"], format="%H:%M").time, [2, 1]),
        ([2**63 + 2, 2**63 + 1], [str(2**63 + 1), str(2**63 + 2)], [2, 1]),
        ([2**53, 2**53 + 1], [0.5, 2.0**53], [2, 0]),
    ],
)
def test_two_tables_may_write_one_key_in_different_ways(members, keys, expected):
    data = {"s": pd.DataFrame({"key": members}), "t": pd.DataFrame({"key": keys, "v": range(len(keys))})}
    data["t"]["v"] += 1
    assert reported(PAIRED, data)[0].tolist() == expected


def test_a_date_in_doubt_is_never_silently_unmatched():
    data = {"s": pd.DataFrame({"key": HOURS[:1]}), "t": pd.DataFrame({"key": ["03/05/2024"], "v": [1]})}
    with pytest.raises(drodsl.DroError, match="`03/05/2024` could have the day or the month first"):
        reported(PAIRED, data)


UNDECLARED = """data shops = "shops.csv"
data sales = "sales.csv"
set Stores = shops[shop]
var order[Stores]
var plain[3]
{}
minimize sum(order)
subject to {{ order >= plain; plain >= {} }}"""


@pytest.mark.parametrize(
    ("declaration", "least", "params"),
    [
        ("random d = sales", "E[d]", {}),
        ("random d = sales", "E[d[0:3]]", {}),
        ("param d = 0", "d", {"d": WIDE.mean()[::-1]}),
        ("param d = shops[mean]", "d", {}),
    ],
)
def test_names_follow_a_set_that_they_meet_through_a_decision(declaration, least, params):
    data = {"shops": SHOPS.assign(mean=WIDE.mean().to_numpy()), "sales": WIDE[STORES[::-1]]}
    result = drodsl.loads(UNDECLARED.format(declaration, least)).compile(data, params).solve()
    assert result["order"].to_dict() == pytest.approx(WIDE.mean().to_dict())


@pytest.mark.parametrize(
    ("declaration", "least", "sales"),
    [
        ("random d = sales[Bath, York, 'St Albans']", "E[d]", WIDE),
        ("param d = sales", "d[0]", WIDE[STORES[::-1]].reset_index(drop=True)),
        ("param d = sales[margin]", "d", SHOPS[::-1]),
    ],
)
def test_a_fixed_order_that_differs_from_a_set_is_refused(declaration, least, sales):
    with pytest.raises(drodsl.DroError, match=r"members of `Stores` are paired with .* another order"):
        drodsl.loads(UNDECLARED.format(declaration, least)).compile({"shops": SHOPS, "sales": sales})


def test_a_key_that_a_default_replaces_is_named_with_its_nearest_spelling(tmp_path):
    data = files(tmp_path, s="key\noak\npine\n", t="key,v\noak,1\npyne,2\n")
    assert "for `pyne` on line 3, did you mean `pine`?" in reported(PAIRED, data)[1][0]


def test_the_levels_of_a_series_are_matched_with_the_key_columns_of_by():
    text = """data t = "t.csv"
    set Towns = ["a", "b"]
    param far[Towns, Towns] = t[km] by (origin, target) default 0
    report a = far"""
    table = pd.DataFrame({"target": ["b"], "origin": ["a"], "km": [1.5]})
    given = 2 * table.set_index(["target", "origin"])["km"]
    assert reported(text, table, far=given)[0].tolist() == [0, 3, 0, 0]


@pytest.mark.parametrize(
    "norm", ["sum(margin[s] * abs(u[s]) for s in Stores)", "l1(margin[s] * u[s] for s in Stores)"]
)
def test_a_norm_may_be_written_with_indices(norm):
    text = NEWSVENDOR.format(f"{IN_LONG}\nnorm cost(u) = {norm}", "wasserstein(1.7, norm = cost)")
    plain = BY_POSITION.format("wasserstein(1.7, norm = cost)")
    plain = plain.replace("var order", "norm cost(u) = l1([5.3, 2.9, 8.1] * u)\nvar order")
    named = drodsl.loads(text).compile({"shops": SHOPS, "sales": LONG})
    assert named.solve().objective == pytest.approx(drodsl.loads(plain).compile(WIDE).solve().objective)


@pytest.mark.parametrize("form", ["frame", "csv", "parquet"])
def test_a_matrix_has_its_keys_in_an_index_without_a_name(tmp_path, form):
    source = matrix = WIDE.cov().iloc[::-1] + np.arange(3)
    if form != "frame":
        getattr(matrix, f"to_{form}")(source := tmp_path / f"t.{form}")
    text = """data t = "t.csv"
    set S = columns(t)
    param m[S, S] = t
    param york[S] = t[York]
    report a[i in S, j in S] = m[i, j] - york[i]"""
    expected = matrix.loc[STORES].sub(matrix["York"][STORES], axis=0)
    assert reported(text, source)[0] == pytest.approx(expected.to_numpy().ravel())


def test_a_column_that_is_left_out_may_be_the_index():
    text = 'data t = "t.csv"\nset S = columns(t[except the_week])\nrandom d[S] = t\nreport a = E[d]'
    values, messages = reported(text, WIDE.rename_axis("The Week"))
    assert values == pytest.approx(WIDE.mean().to_numpy()) and not messages


def test_columns_are_matched_with_names_that_are_listed_in_a_header():
    text = (
        'data t = "t.csv"\nrandom d = t\nparam one[["Bath", "St Albans", "York"]] = 1\nreport a = E[one * d]'
    )
    assert reported(text, WIDE)[0] == pytest.approx(WIDE.mean().sort_index().to_numpy())


def test_a_table_of_exceptions_may_have_no_rows(tmp_path):
    text = """data s = "s.csv"
    data t = "t.csv"
    set Keys = s[key]
    set Off = t[key, day]
    param extra[Keys] = t[v] default 1.5
    report a[k in Keys] = extra[k] + sum(1 for d in 1..3 if (k, d) not in Off) + sum(d for (k, d) in Off)"""
    assert reported(text, files(tmp_path, s="key\noak\npine\n", t="key,day,v\n"))[0].tolist() == [4.5, 4.5]


def test_drop_leaves_out_the_whole_sample_of_a_long_table():
    sales = LONG.assign(units=LONG.units.mask((LONG.week == 4) & (LONG.store == "Bath")))
    text = """data t = table("t.csv", fill = drop)
    set S = t[store]
    random d[S] = t[units] per week
    var x >= 1
    minimize E[x * sum(d)]
    report a = E[d]"""
    result = drodsl.loads(text).compile(sales).solve()
    assert result["a"].to_dict() == pytest.approx(WIDE.drop(index=4).mean().to_dict())
    assert any("dropped 1 sample with a gap, first week `4`" in note for note in result.messages)
    assert result.evaluate(sales).objective == pytest.approx(result["a"].sum())


@pytest.mark.parametrize(
    ("days", "off"),
    [(["01/12/2024", "01/13/2024"], ["01/12/2024"]), (HOURS[:2].tz_convert("Etc/GMT-1"), HOURS[:1])],
)
def test_a_saved_fit_matches_its_dates_as_the_tables_did(tmp_path, days, off):
    text = """data s = "s.csv"
    data t = "t.csv"
    set Days = s[day]
    set Off = t[day]
    random v = s[v]
    var x[Days] >= 1
    minimize E[v * sum(x[d] for d in Off)] + sum(x)"""
    data = {"s": pd.DataFrame({"day": days, "v": [1.3, 2.9]}), "t": pd.DataFrame({"day": off})}
    drodsl.loads(text).compile(data).solve().save(tmp_path / "fit.json")
    assert drodsl.load_fit(tmp_path / "fit.json").evaluate(data["s"]).objective == pytest.approx(4.1)


def test_a_misspelling_in_the_set_is_named_with_its_line(tmp_path):
    data = files(tmp_path, s="key\npine\noak\npyne\n", t="key,v\noak,1\npine,2\n")
    with pytest.raises(drodsl.DroError, match=r"`pyne` comes from .*s.csv, line 4; did you mean `pine`"):
        reported(PAIRED.replace(" default 0", ""), data)


def test_codes_far_below_words_stay_text(tmp_path):
    rows = "oak,1\n" * 300 + "1.10,2\n" * 700_000 + "007,3\n"
    text = 'data t = "t.csv"\nset S = t[k]\nparam c[S] = 1\nreport a = c'
    result = drodsl.loads(text).compile(files(tmp_path, t="k,v\n" + rows)).solve()
    assert result["a"].index.tolist() == ["oak", "1.10", "007"]
