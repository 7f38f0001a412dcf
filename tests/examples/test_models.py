"""Each bundled model states its own answer, found by a program written apart from drodsl.

`# Optimum: V` gives the objective, and `# Report NAME: V` a report, to the digits shown.
"""

import copy
import pickle
import re
from decimal import Decimal

import pytest

import drodsl
from drodsl.base.resources import bundled

MODELS = bundled("models")
NUMBER = r"(-?\d+(?:\.\d+)?(?:e[+-]?\d+)?)"


def stated(figure):
    last_digit = 10.0 ** Decimal(figure).as_tuple().exponent if "." in figure else 1e-6
    return pytest.approx(float(figure), rel=2e-6, abs=last_digit)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("path", sorted(MODELS.glob("*.dro")), ids=lambda path: path.stem)
def test_a_model_has_a_title_and_gives_its_stated_answer(path, tmp_path):
    text = path.read_text(encoding="utf-8")
    assert re.match(r"# \S", text)
    optima = re.findall(rf"^# Optimum: {NUMBER}", text, re.MULTILINE)
    reports = re.findall(rf"^# Report (\w+): {NUMBER}", text, re.MULTILINE)
    assert optima or reports, "state the answer as `# Optimum: V` or `# Report NAME: V`"
    model = drodsl.load(path)
    problem = model.compile()
    result = problem.solve()
    assert result.status == ("optimal" if result.exact else "feasible"), result.messages
    assert [result.objective] * len(optima) == [stated(figure) for figure in optima]
    assert {name: result[name] for name, _ in reports} == {name: stated(figure) for name, figure in reports}
    result.save(tmp_path / "fit.json")
    assert drodsl.load_fit(tmp_path / "fit.json").objective == result.objective

    # The copies are made before any worst case is found, so they must find their own.
    model, problem, twin = copy.deepcopy(pickle.loads(pickle.dumps((model, problem, result))))
    assert (model.source.text, problem.size, twin.to_dict()) == (text, result.size, result.to_dict())
    assert twin.fit.objective == result.objective
    for name in result.worst_cases if result.solver != "mini-batches" else ():
        assert twin.worst_cases[name].atoms.equals(result.worst_cases[name].atoms)


@pytest.mark.parametrize("name", ["svm_box", "svm_cone"])
def test_the_support_binds(name, monkeypatch):
    monkeypatch.chdir(MODELS)
    text = (MODELS / f"{name}.dro").read_text(encoding="utf-8")
    without = drodsl.loads(text.replace(", support = X", "")).compile().solve().objective
    assert without == stated(re.search(rf"Without the support it is {NUMBER}", text)[1])
    assert without > 1.001 * float(re.search(rf"Optimum: {NUMBER}", text)[1])


def test_all_data_has_its_credit():
    credits = (MODELS / "data" / "README.md").read_text(encoding="utf-8")
    assert [path.name for path in (MODELS / "data").glob("*.csv") if path.name not in credits] == []
