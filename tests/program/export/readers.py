"""Readers that share no code with the writers. Each gives the optimum, and the variables by name."""

import math
import re
import shutil
import subprocess

import clarabel
import highspy
import numpy as np
import pytest
from scipy import optimize, sparse


def highs(path):
    solver = highspy.Highs()
    solver.setOptionValue("output_flag", False)
    solver.setOptionValue("mip_rel_gap", 1e-9)
    assert solver.readModel(str(path)) != highspy.HighsStatus.kError
    solver.run()
    if solver.getModelStatus() == highspy.HighsModelStatus.kInfeasible:
        return None, {}
    assert solver.getModelStatus() == highspy.HighsModelStatus.kOptimal
    values = dict(zip(solver.getLp().col_names_, solver.getSolution().col_value, strict=True))
    return solver.getObjectiveValue(), values


def glpk(path):
    if not shutil.which("glpsol"):
        pytest.skip("glpsol is not installed")
    report = path.with_suffix(".txt")
    flag = {".lp": "--lp", ".mps": "--freemps"}[path.suffix]
    subprocess.run(["glpsol", flag, path, "-o", report], check=True, capture_output=True)
    text = report.read_text()
    assert re.search(r"Status: +(INTEGER )?OPTIMAL", text)
    columns = re.findall(r"^ *\d+ (\S+)\s+(?:[A-Z*]+ +)?(\S+)", text.split("Column name")[1], re.MULTILINE)
    return float(re.search(r"Objective: .* = (\S+)", text)[1]), {name: float(x) for name, x in columns}


def cbc(path):
    """The optimum is None for a file that it refuses."""
    if not shutil.which("cbc"):
        pytest.skip("cbc is not installed")
    log = subprocess.run(["cbc", path, "solve"], check=True, capture_output=True, text=True).stdout
    return None if "model not valid" in log else float(re.findall(r"bjective value:? +(\S+)", log)[-1]), {}


def scip(path):
    model = pytest.importorskip("pyscipopt").Model()
    model.hideOutput()
    model.readProblem(str(path))
    model.setParam("limits/gap", 1e-6)
    model.optimize()
    if model.getStatus() == "infeasible":
        return None, {}
    assert model.getStatus() in ("optimal", "gaplimit")
    return model.getObjVal(), {variable.name: model.getVal(variable) for variable in model.getVars()}


_ORDER = "VER POWCONES OBJSENSE VAR INT PSDCON CON OBJACOORD OBJBCOORD ACOORD BCOORD HCOORD DCOORD".split()  # noqa: SIM905


def _blocks(text):
    assert text.isascii() and max(map(len, text.splitlines())) <= 509
    blocks = {}
    for block in re.sub(r"\A(#.*\n)*", "", text).strip().split("\n\n"):
        keyword, *lines = block.split("\n")
        blocks[keyword] = [line.split() for line in lines]
    assert list(blocks) == [keyword for keyword in _ORDER if keyword in blocks]
    return blocks


def _entries(blocks, keyword):
    """Coordinates and values. The format allows each coordinate once."""
    (count,), *lines = blocks.get(keyword, [[0]])
    entries = {tuple(map(int, line[:-1])): float(line[-1]) for line in lines}
    assert len(entries) == len(lines) == int(count)
    return entries.items()


def _scalar_cones(blocks, rows):
    """Runs of rows of (A, b), each with its Clarabel cone."""
    weights = [float(line[0]) for line in blocks.get("POWCONES", [[]])[1:]]
    start = 0
    for name, size in blocks.get("CON", [[]])[1:]:
        part, size, start = rows[start : start + int(size)], int(size), start + int(size)
        if name == "QR":  # 2 x0 x1 >= |rest|^2
            turned = [(part[0] + part[1]) / math.sqrt(2), (part[0] - part[1]) / math.sqrt(2)]
            yield np.vstack([*turned, part[2:]]), clarabel.SecondOrderConeT(size)
        elif name == "EXP":  # x0 >= x1 exp(x2 / x1)
            yield part[::-1], clarabel.ExponentialConeT()
        elif power := re.fullmatch(r"@(\d+):POW", name):
            _, a, b = weights[3 * int(power[1]) :][:3]
            yield part, clarabel.PowerConeT(a / (a + b))
        else:
            kinds = {
                "L=": clarabel.ZeroConeT,
                "L+": clarabel.NonnegativeConeT,
                "Q": clarabel.SecondOrderConeT,
            }
            yield part, kinds[name](size)
    assert start == len(rows)


def _matrix_cones(blocks, width):
    matrices = [np.zeros((int(side), int(side), width + 1)) for (side,) in blocks.get("PSDCON", [[]])[1:]]
    constants = [((k, width, i, j), value) for (k, i, j), value in _entries(blocks, "DCOORD")]
    for (k, column, i, j), value in [*_entries(blocks, "HCOORD"), *constants]:
        assert i >= j
        matrices[k][i, j, column] = matrices[k][j, i, column] = value
    for matrix in matrices:
        side = len(matrix)
        rows = [matrix[i, j] * (1 if i == j else math.sqrt(2)) for j in range(side) for i in range(j + 1)]
        yield np.array(rows), clarabel.PSDTriangleConeT(side)


def cbf(path):
    text = path.read_text()
    blocks = _blocks(text)
    width = int(blocks["VAR"][0][0])
    assert blocks["VER"] == [["3"]] and blocks["VAR"][1:] == [["F", str(width)]]
    sense, cost = {"MIN": 1, "MAX": -1}[blocks["OBJSENSE"][0][0]], np.zeros(width)
    for place, value in _entries(blocks, "OBJACOORD"):
        cost[place] = value
    rows = np.zeros((int(blocks.get("CON", [[0]])[0][0]), width + 1))
    for place, value in [
        *_entries(blocks, "ACOORD"),
        *(((*i, width), b) for i, b in _entries(blocks, "BCOORD")),
    ]:
        rows[place] = value
    parts, cones = zip(*_scalar_cones(blocks, rows), *_matrix_cones(blocks, width), strict=True)

    if {name for name, _ in blocks.get("CON", [[]])[1:]} <= {"L=", "L+"} and "PSDCON" not in blocks:
        is_equation = np.concatenate([[name == "L="] * int(size) for name, size in blocks["CON"][1:]])
        sides = optimize.LinearConstraint(
            rows[:, :-1], -rows[:, -1], np.where(is_equation, -rows[:, -1], np.inf)
        )
        whole = np.isin(np.arange(width), [int(line[0]) for line in blocks.get("INT", [[]])[1:]])
        free, exact = optimize.Bounds(), {"mip_rel_gap": 1e-9}
        x = optimize.milp(sense * cost, constraints=sides, integrality=whole, bounds=free, options=exact).x
    else:
        assert "INT" not in blocks
        settings, rows = clarabel.DefaultSettings(), np.vstack(parts)
        settings.verbose = False
        settings.tol_feas = settings.tol_gap_abs = settings.tol_gap_rel = 1e-11
        data = sparse.csc_matrix((width, width)), sense * cost, sparse.csc_matrix(-rows[:, :-1]), rows[:, -1]
        solution = clarabel.DefaultSolver(*data, list(cones), settings).solve()
        assert "Solved" in str(solution.status)
        x = np.array(solution.x)
    values = {}
    for name, first, last in re.findall(r"^# (\w+): variables (\d+) to (\d+)$", text, re.MULTILINE):
        entries = x[int(first) : int(last) + 1]
        values |= {name: entries[0]} if first == last else {f"{name}({k})": v for k, v in enumerate(entries)}
    return cost @ x + float(blocks.get("OBJBCOORD", [[0]])[0][0]), values
