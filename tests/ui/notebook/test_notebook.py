"""The example notebook runs in a real kernel, and the magic in an IPython shell."""

import re
import sys
from html.parser import HTMLParser
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from IPython.core.interactiveshell import InteractiveShell
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient
from traitlets.config import Config

import drodsl

EXAMPLE = Path(__file__).parents[3] / "examples" / "newsvendor.ipynb"
# The best order is the median of d, and the radius adds its own size to the mean distance from it.
MODEL = """param eps = 0.5
data t = "t.csv"
random d = t[d]
var q
ambiguity P = wasserstein(radius = eps, norm = l1)
minimize worst(P) E[abs(q - d)]
"""


def test_the_example_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    book = nbformat.read(EXAMPLE, 4)
    nbformat.validate(book)
    # By the newsvendor's closed form: the 75% quantile, and the radius times the steeper slope.
    checks = """d = history["demand"].to_numpy()
best = min(np.maximum(q - d, 3 * (d - q)).mean() for q in d)
assert abs(plan.objective - (best + 3 * radius)) < 1e-5
assert np.allclose(costs["worst-case cost"], best + 3 * costs.index)"""
    book.cells.append(nbformat.v4.new_code_cell(checks))
    kernel = AsyncKernelManager(transport="ipc", ip=str(tmp_path / "k"))
    kernel.kernel_spec_manager.kernel_dirs = []  # this Python, whatever other kernels are installed
    NotebookClient(book, kernel, timeout=300, resources={"metadata": {"path": tmp_path}}).execute(
        cleanup_kc=True
    )
    outputs = [output for cell in book.cells for output in cell.get("outputs", [])]
    assert not [output for output in outputs if output.output_type == "stream"]
    assert "optimal" in next(output for output in outputs if "data" in output).data["text/html"]
    (fault,) = [output for output in outputs if output.output_type == "error"]
    assert fault.traceback[0].startswith("error[convexity]") and "Traceback" not in "".join(fault.traceback)


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"d": [0, 3, 6]}).to_csv("t.csv", index=False)
    names = {"t": pd.DataFrame({"d": [10, 40, 70, 1000]}), "eps": 7}
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # which a shell replaces
    made = InteractiveShell(
        config=Config(HistoryManager={"enabled": False}), ipython_dir=str(tmp_path), user_ns=names
    )
    made.run_line_magic("load_ext", "drodsl")
    return made


def test_only_what_is_named_is_taken(shell):
    assert shell.run_cell_magic("dro", "", MODEL).objective == pytest.approx(2.5)
    shell.run_cell_magic(
        "dro", 'r --data t=t[t["d"] < 100] --set eps = {1: eps}[1] / 2 --solver highs', MODEL
    )
    result = shell.user_ns["r"]
    assert (result.objective, result["q"], result.solver) == (pytest.approx(23.5), pytest.approx(40), "highs")
    assert "q" not in shell.user_ns and shell.user_ns["eps"] == 7


def test_stopping_early(shell):
    assert isinstance(shell.run_cell_magic("dro", "m --check", MODEL), drodsl.Model)
    problem = shell.run_cell_magic("dro", "--compile --generic --set eps=1", MODEL)
    assert problem.compiled.mode.generic and problem.solve().objective == pytest.approx(3)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("r --sett eps=1", "did you mean `--set`?"),
        ("r --set eps", "not of the form"),
        ("r --set epz=1", "did you mean `eps`?"),
        ("r --set eps=1 --set eps=2", "given twice"),
        ("r --data t=other.csv", "a path goes in quotes"),
        ("r --data t=None", "is None"),
        ("r eps=1", "not a name"),
        ("r --compile --solver highs", "no effect"),
        ("r --check --set eps=1", "no effect"),
        ("r --generic yes", "takes no value"),
        ("r --time-limit -1", "positive number"),
        ("r --solver highs --option nonsense=1", "nonsense"),
    ],
)
def test_mistakes(shell, line, expected):
    with pytest.raises(drodsl.DroError, match=re.escape(expected)):
        shell.run_cell_magic("dro", line, MODEL)
    assert "r" not in shell.user_ns


def test_an_error_has_the_cells_line_and_no_traceback(shell, capsys):
    assert not shell.run_cell("%%dro\nvar x\nminimize y").success
    printed = capsys.readouterr().out
    assert printed.startswith("error[name]") and "<cell>:3:10" in printed and "Traceback" not in printed


class Page(HTMLParser):
    def __init__(self, shown):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(shown._repr_html_())

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_users_names_stay_text():
    column, classes = "<i>a</i> & $b$", ["<u>no", "<u>yes"]
    text = f"""# </pre><i>
data t = "t.csv"; random x = t["{column}", c]; label y = t[y]; var w[2]
minimize E[hinge(y * (w @ x))] + l1(w) / 10; subject to {{ cap: w <= 5 }}; report total = sum(w)
"""
    model = drodsl.loads(text)
    problem = model.compile(pd.DataFrame({column: [-1, 1], "c": [0, 0], "y": classes}))
    pages = [Page(shown) for shown in (model, problem, problem.solve())]
    assert not any(page.tags & {"i", "u"} for page in pages)
    assert pages[0].text == text and "linear program" in pages[1].text
    for part in ("objective0.1", f"w[{column}]1", "total1", "cap[0]", "-1 for <u>no"):
        assert part in pages[2].text


def test_no_solution_and_many_entries():
    page = Page(drodsl.loads("var x >= 1\nsubject to { low: x <= 0 }").compile().solve())
    assert "infeasible" in page.text and "cannot hold together" in page.text
    page = Page(drodsl.loads("var x[500] >= 1\nminimize sum(x)").compile().solve())
    assert "488 smaller entries" in page.text


def test_criticality_and_intervals_are_shown():
    """Under any dependence the two coins never come up together, and none of the draws reaches 3."""
    text = "random c ~ bernoulli([0.25, 0.75])\nambiguity M = marginals()\nreport m = highest(M) E[max(c)]"
    page = Page(drodsl.loads(text).compile().solve())
    assert "criticality in mprobabilityc[1]0.7500c[0]0.2500" in page.text
    text = f"""random c ~ bernoulli({[0.1] * 40})
    ambiguity I = independent(samples = 100)
    report never = worst(I) Prob[max(c[1:] + c[:-1]) >= 3]"""
    page = Page(drodsl.loads(text).compile().solve())
    assert f"interval offromtonever0{1 - 0.025 ** (1 / 100):.6g}" in page.text  # Clopper and Pearson's
