"""What a reader sees."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import drodsl
from display.meaning import check
from drodsl.base.resources import bundled
from drodsl.ui.cli import main
from support import CLASSIFIER, PORTFOLIO, compiled, frame, returns, two_classes

SVM = bundled("models") / "svm_iris.dro"
NEWSVENDOR = f"""{PORTFOLIO}support X {{ -1 <= r <= 1 }}
ambiguity P = wasserstein(0.1, l1, support = X)
minimize worst(P) E[sum(max(2 * (r - w), w - r))]"""
MULTICLASS = """data t = "t.csv"
random x = t[except y]
label y = t[y]
var W[classes(y), len(x)]
ambiguity P = wasserstein(0.1, l2, 1)
minimize worst(P) E[multiclass_hinge(W @ x, y)]"""
BOX = f"""{CLASSIFIER}support X {{ -3 <= x <= 3 }}
ambiguity P = wasserstein(0.1, l2, 0.5, X)
minimize worst(P) E[hinge(y * (w @ x + b))]"""


def program(text):
    shown = text.split("The program\n\n")[1].split("\n\n")[1]
    return [re.split(r"   +", line[14:])[0] for line in shown.splitlines()]


def classes(rows, width, count):
    return frame(two_classes(rows, width)[0], y=np.arange(rows) % count)


def test_the_svm_is_the_textbook_program():
    text = drodsl.load(SVM).compile().explain()
    assert program(text) == [
        "ε λ + (1/N) Σ_{i ∈ I} s_i",
        "1 - y_i (w·x_i + b) ≤ s_i",
        "s_i ≥ 0",
        "1 + y_i (w·x_i + b) - κ λ ≤ s_i",
        "λ ≥ 0",
        "‖w‖_2 ≤ λ",
    ]
    assert "sup_{Q ∈ P} E_Q[max(1 - y (w·x + b), 0)]" in text
    assert "y is -1 for class setosa and +1 for class versicolor" in text
    assert "no support: one norm row" in text and "each shared margin" in text


def test_a_number_that_only_happens_to_equal_a_param_keeps_its_digits():
    plain, alike = (drodsl.load(SVM).compile(params=p).explain() for p in ({}, {"eps": 1, "kappa": 1}))
    assert program(alike) == program(plain)


def test_a_param_that_is_a_size_does_not_cost_the_others_their_names():
    text = "param n = 3\nparam cap = 3\nvar w[n] >= 0\nmaximize sum(w)\nsubject to { l2(w) <= cap }"
    assert any(line.endswith("≤ cap") for line in program(compiled(text).explain()))


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("3 * p * q * x", "3 p q x"),
        ("x / (1 - p)", "(1/(1 - p)) x"),
        ("(2 * p + 4) * x", "2 (2 + p) x"),
        ("p^2 * x", "p^2 x"),
        ("p / p * 0.37 * x", "0.37 x"),
        ("(p + q) * x", "2.28 x"),
        ("p * x + q * x", "2.28 x"),
        ("c @ v", "c·v"),
        ("[1.5, 2.7] @ v", "a·v"),
        ("c[::-1] @ v", "a·v"),
    ],
)
def test_a_coefficient_is_named_by_the_params_that_it_was_computed_from(written, shown):
    text = f"param p = 0.37\nparam q = 1.91\nparam c = [1.5, 2.7]\nvar x\nvar v[2]\nminimize {written}"
    problem = compiled(text)
    check(problem)
    assert program(problem.explain())[0] == shown


@pytest.mark.parametrize(
    ("kind", "shown"), [("tv", "(1 - p) η"), ("chi2", "(1 + p) λ"), ("subpopulation", "(1/p)")]
)
def test_an_option_keeps_its_name_through_the_dual(kind, shown):
    text = f"param p = 0.37\n{PORTFOLIO}ambiguity P = {kind}(p)\nminimize worst(P) E[-r @ w]"
    assert shown in program(compiled(text, frame(returns(12))).explain())[0]


@pytest.mark.parametrize(("norm", "dual"), [("l1", "∞"), ("linf", "1"), ("lp(3)", "1.5")])
def test_the_dual_norm(norm, dual):
    text = compiled(BOX.replace("l2", norm), classes(6, 2, 2)).explain()
    assert f"‖θ‖_* = ‖θ‖_{dual}." in " ".join(text.split())


@pytest.mark.parametrize(
    ("text", "small", "large"),
    [
        (BOX, classes(8, 5, 2), classes(300, 80, 2)),
        (NEWSVENDOR, frame(returns(8, 5)), frame(returns(40, 15))),
        (NEWSVENDOR, frame(returns(8, 20)), frame(returns(40, 45))),
        (MULTICLASS, classes(10, 6, 5), classes(28, 9, 7)),
    ],
    ids=["features", "items", "many items", "classes"],
)
def test_the_length_does_not_grow(text, small, large):
    problem = compiled(text, large)
    assert len(check(problem).statements) <= 9
    assert program(problem.explain()) == program(compiled(text, small).explain())


@pytest.mark.parametrize(
    ("name", "generic", "shown"),
    [
        (
            "adversarial_zero_one",
            False,
            ["a - A_{c_i} (W x_i + b) ≤ u_i", "[[0, 1, 1], [1, 0, 1], [1, 1, 0]]"],
        ),
        ("chance_joint", False, ["φ_i - v - t_i M_i ≤ u_i", "M: big-M"]),
        (
            "portfolio_moments",
            True,
            ["η + trace(smat(t))", "[smat(t), A w - 0.5 u; (A w - 0.5 u)ᵀ, a·w + 9 τ + η] ⪰ 0"],
        ),
    ],
)
def test_structure_is_read_back(name, generic, shown):
    problem = drodsl.load(SVM.with_stem(name)).compile(generic=generic)
    check(problem)
    text = " ".join(problem.explain().split())
    assert [each for each in shown if each not in text] == []


def test_markdown_leaves_each_formula_as_it_is():
    """GitHub reads the Markdown first, and only then looks for mathematics."""
    text = drodsl.load(SVM.with_stem("portfolio_moments")).compile(generic=True).explain("markdown")
    text += compiled(BOX, classes(6, 2, 2)).explain("markdown")
    page = html.unescape(MarkdownIt().render(text))
    formulas = re.findall(r"\$\$[^$]+\$\$|\$[^$]+\$", text)
    assert len(formulas) > 20 and [each for each in formulas if each not in page] == []


def test_a_metric_is_shown_as_it_was_written():
    text = (
        CLASSIFIER.split("var")[0] + "predictor guess of y\nambiguity Q = conditional(label = y, match = x)\n"
    )
    problem = compiled(text + 'maximize worst(Q) E[f1(guess, y, positive = "0")]', classes(4, 2, 2))
    assert 'f1(guess, y, positive = "0")' in problem.explain()
    assert "Q = conditional(label = y" in problem.explain()


def test_what_happens_on_the_way_to_the_solver_is_said():
    table = classes(8, 2, 2)
    assert "first leave the support out" in compiled(BOX, table).explain()
    assert "The solver's copy" not in drodsl.load(SVM).compile(generic=True).explain()
    far = compiled(BOX.replace(", X)", ")"), table.assign(x0=1e6 + 1e3 * table.x0))
    assert "is centred and is rescaled" in far.explain()
    far.pyomo.b.setub(1)
    assert "Pyomo model are not shown" in far.explain()


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("(a - (b - 1))^2", "(a - (b - 1))^2"),
        ("-2 * (a + b) + 3 * exp(-a)", "3 exp(-a) - 2 (a + b)"),
        ("(2 * a)^2 / (b + 1)", "((2 a)^2)/(b + 1)"),
        ("(a^2)^3 * -(a * b)", "-|a^2|^3 a b"),
    ],
)
def test_brackets(written, shown):
    text = compiled(f"var a\nvar b\nminimize a^2 + b^2\nreport r = {written}").explain()
    assert f"r = {shown}\n" in text


ODD = """param größe_1 = 0.1
param lambda = 2
data 表 = "t.csv"
random x = 表[except y]
label y = 表[y]
var s[len(x)]
ambiguity P = wasserstein(größe_1, l2, lambda)
minimize worst(P) E[hinge(y * (s @ x))]"""
TABLE = pd.DataFrame({"\\input{a} 5% $": [1.0, 2], "<b>[c](d)\x1b*": [1.0, 0], "y": ["no", "日"]})


def test_the_users_letters_are_not_used_again():
    assert "1 + y_i s·x_i - λ μ ≤ t_i" in program(compiled(ODD, TABLE).explain())


def test_the_users_names_stay_text():
    text, markdown, latex = map(compiled(ODD, TABLE).explain, ("text", "markdown", "latex"))
    assert "\x1b" not in text + markdown + latex and "\0" not in text + markdown + latex
    assert r"\\input{a} 5% `$`, &lt;b>\[c\](d) \*" in markdown and "日" in markdown
    assert latex.isascii() and r"\texttt{\char92}input\{a\} 5\% \$" in latex
    assert r"\textit{gr\"{o}{\ss}e\_1}" in latex and "U+65E5" in latex


def test_the_command(tmp_path, capsys):
    assert main(["explain", str(SVM), "--set", "kappa=inf", "--format", "markdown"]) == 0
    printed = capsys.readouterr().out
    assert r"(w \cdot x _ {i} + b) \le s _ {i}" in printed and "labels do not change" in printed
    assert main(["explain", str(SVM), "--generic", "-o", str(tmp_path / "svm.tex")]) == 0
    written = (tmp_path / "svm.tex").read_text()
    assert written.startswith(r"\documentclass") and "None, as asked" in written
    assert main(["explain", str(SVM), "-o", str(tmp_path / "svm.dro")]) == 2
    with pytest.raises(drodsl.DroError, match="latex"):
        drodsl.load(SVM).compile().explain("latx")


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("logistic_kl", r"sum of new times log\(new / old\) is at most"),
        ("regression_subpopulation", "exceeds the old one divided by"),
        ("portfolio_moments", "semidefinite order"),
        ("adversarial_zero_one", "only the labels change"),
    ],
)
def test_each_set_states_its_convention(name, said):
    assert re.search(
        said, " ".join(drodsl.load(bundled("models") / f"{name}.dro").compile().explain().split())
    )
