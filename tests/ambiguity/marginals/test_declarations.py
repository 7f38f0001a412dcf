"""The ways to declare marginals and networks, and what is said of mistakes."""

import json

import pandas as pd
import pytest

import drodsl
from drodsl.ui.cli import main
from support import optimum

SETS = "ambiguity I = independent()\nambiguity M = marginals()\n"
MEAN = f"{SETS}report mean = worst(I) E[c]"
PLAN = 'data t = "t.csv"\nrandom c ~ discrete(t[days], t[p], arcs = t[from, to])\n'
LENGTH = f"{SETS}report length = highest(M) E[longest_path(t, c)]"
ROWS = "from,to,days,p\na,b,1,0.5\nb,c,4,1\na,c,2,0.25\na,b,3,0.5\na,c,10,0.75\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("declaration", "means"),
    [
        ("discrete([[1, 3], [2], [0, 1, 5]], [[0.5, 0.5], [1], [0.5, 0.25, 0.25]])", [2, 2, 1.5]),
        ("discrete([[1, 3], 7], [[0.5, 0.5], 1])", [2, 7]),
        ("discrete([[1, 3], [0, 4]], [0.25, 0.75])", [2.5, 3]),
        ("discrete(values = [3, 1, 3, 9], probs = [0.25, 0.5, 0.25, 0])", 2),
        ("discrete([3, 6, 9], [0.333333333, 0.333333333, 0.333333333])", 6),
        ("bernoulli([0, 0.3, 1])", [0, 0.3, 1]),
        ("bernoulli(0.3)", 0.3),
    ],
)
def test_numbers_in_the_model(declaration, means):
    assert optimum(f"random c ~ {declaration}\n{MEAN}")["mean"] == pytest.approx(means, rel=1e-12)


def test_a_long_table_lists_components_in_order_of_appearance():
    frame = pd.DataFrame({"name": ["z", "a", "z"], "v": [1, 5, 3], "p": [0.5, 1, 0.5], "cost": [7, 8, 7]})
    text = 'data t = ""\nrandom c ~ discrete(t[v], t[p], by = t[name])\nparam cost = t[cost]\n'
    result = optimum(f"{text}{MEAN}\nreport costs = cost", frame)
    assert (result["mean"].tolist(), result["costs"].tolist()) == ([2, 5], [7, 8])


def test_two_declarations_share_a_measure():
    text = 'data t = ""\nrandom c ~ discrete(t[v], t[p])\nrandom up ~ bernoulli(0.5)\n'
    frame = pd.DataFrame({"v": [0, 4], "p": [0.5, 0.5]})
    result = optimum(
        f"{text}{SETS}report a = worst(I) E[max(c, up)]\nreport b = highest(M) E[max(c, up)]", frame
    )
    assert dict(result.reports) == pytest.approx({"a": 2.25, "b": 2.5})


@pytest.mark.parametrize(
    "content",
    [
        ROWS,
        ROWS.replace("a,", "\xe9,").replace("\xe9", "e\u0301", 1),
        "\ufeff" + ROWS.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        "Plan of works\n\n" + ROWS.replace("a,b", " a , b"),
        ROWS.replace("a,", "1.1,").replace("b,", "1.10,").replace("c,", "NA,"),
    ],
)
def test_the_command_line_gives_criticality_and_the_distribution(content, folder, capfd):
    (folder / "t.csv").write_text(content, encoding="utf-8", newline="")
    (folder / "m.dro").write_text(PLAN + LENGTH)
    assert main(["solve", "m.dro", "--json", "--worst-case", "w.csv"]) == 0
    fields, atoms = json.loads(capfd.readouterr().out), pd.read_csv("w.csv")
    assert fields["reports"]["length"] == pytest.approx(0.25 * 7 + 0.75 * 10)
    assert list(fields["criticality"]["length"].values()) == pytest.approx([0.25, 0.25, 0.75])
    assert list(fields["criticality"]["length"]) == atoms.columns[2:].tolist()
    assert atoms["weight"] @ atoms.iloc[:, 2:].to_numpy() == pytest.approx([2, 4, 8])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (ROWS.replace("0.75", "0.7"), "line 4, column `p`: `a -> c` has probabilities that sum to 0.95"),
        (ROWS.replace("0.25", "-0.25"), "`a -> c` has the probability -0.25, which is negative"),
        (ROWS + "c,d,1,1\nd,b,1,1\n", "has a cycle: b -> c -> d -> b"),
        (ROWS + "c,c,1,1\n", "has a cycle: c -> c"),
        (ROWS + "B,c,1,1\n", "`b -> c` has probabilities that sum to 2"),
        (ROWS + ",c,1,1\n", "line 7, column `from`: the cell is empty"),
        (ROWS + "b,c,5,1\n", "tells components apart, parallel ones too"),
        (ROWS.replace("days", "hours"), "has no column `days`"),
    ],
)
def test_a_bad_table(content, words, folder):
    (folder / "t.csv").write_text(content)
    with pytest.raises(drodsl.DroError) as refusal:
        optimum(PLAN + LENGTH)
    assert words in str(refusal.value)


def test_a_misspelt_node_is_pointed_out(folder):
    (folder / "t.csv").write_text(ROWS.replace("b,c", "bb,c"))
    notes = [message.partition(": ")[2] for message in optimum(PLAN + LENGTH).messages]
    assert notes == ["no arc enters `a`, `bb`", "no arc leaves `b`, `c`"]


COINS = f"random c ~ bernoulli([0.5, 0.5])\n{SETS}"
BEST = "\nreport r = highest(M) E[max(c @ x, x in X)]"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("random c ~ discrete([[1], [2, 3]], [[1], [0.5, 0.4]])", "`c[1]` has probabilities that sum to 0.9"),
        ("random c ~ discrete([[1], [2, 3]], [[1], [1]])", "`c[1]` has 2 values, but 1 probabilities"),
        ("random c ~ discrete([[1], [2]], [[1], [1], [1]])", "2 rows of values, but 3"),
        ("random c ~ bernoulli([0.5, 30])", "`c[1]` has the probability 30, which is above 1"),
        ("random c ~ normal(0, 1)", "unknown distribution"),
        ("ambiguity S = independent(samples = 2.5)", "whole number"),
        (f"{COINS}report r = E[sum(c)]", "say how they depend on each other"),
        (f"{COINS}random z\nreport r = worst(I) E[z]", "needs the distribution of `z`"),
        (f"{COINS}recourse y\nminimize worst(I) E[y]", "takes no `recourse`"),
        (f"{COINS}report r = worst(I) E[1 / c[0]]", "no finite value at some outcome"),
        (f"{COINS}report r = lowest(M) E[max(c)]", "not concave in the random values"),
        (f"{COINS}polytope X of x[2] {{ x >= 0; sum(x) <= 2 }}{BEST}", "add `0 <= x <= 1`"),
        (f"{COINS}polytope X of x[2] {{ 0 <= x <= 1; sum(x) == 3 }}{BEST}", "is empty"),
        (f"{COINS}polytope X of x[2] {{ 0 <= x <= 1; l2(x) <= 1 }}{BEST}", "must be linear"),
        (
            f"{COINS}polytope X of x[2] {{ 0 <= x <= 1 }}{BEST.replace('c @ x', 'l1(c - x)')}",
            "a linear function",
        ),
        (f"{PLAN}param k = t[days]{chr(10)}{LENGTH}", "`a -> b` has another value in an earlier row"),
        (f"{PLAN}random d = t[days]", "not samples"),
        (f"{PLAN}{SETS}report r = worst(I) E[max_flow(t, c, a, d)]", "no node `d`"),
        (
            f"{PLAN}{SETS}report r = worst(I) E[max_flow(t, c - 2, a, 'c')]",
            "`a` to `b` can have the capacity -1",
        ),
        (f"{PLAN}{SETS}report r = worst(I) E[connected(t, c, a, 'c')]", "up at 1 and down at 0"),
        (f"{PLAN}{SETS}report r = worst(I) E[longest_path(t, c[:2])]", "has 3 arcs"),
        (f"{PLAN.replace('arcs', 'edges')}{LENGTH}", "arcs that go one way"),
        (f"{PLAN}{SETS}report r = highest(M) E[longest_path(t, c) + max(c)]", "uses a component twice"),
    ],
)
def test_a_bad_model(text, words, folder):
    (folder / "t.csv").write_text(ROWS)
    with pytest.raises(drodsl.DroError) as refusal:
        optimum(text)
    assert words in str(refusal.value)
