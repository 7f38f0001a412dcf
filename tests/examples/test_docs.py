"""Runs the manual, a page at a time, in a folder that holds the examples both directly and under models/.

A `dro` block must check; one whose first line is `# NAME.dro` is also saved under that name. The `python`
blocks of a page share a namespace. In a `console` block each `$ drodsl ...` runs, and must give the status,
the objective and the error codes that are shown under it. An `output` block shows what the `python` block
before it prints. Every other shown line must be printed too, with its numbers to three digits.
"""

import re
import shlex
import shutil
import textwrap
from importlib import import_module
from pathlib import Path

import pytest

import drodsl
from drodsl.ui.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCED = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
WORDS = re.compile(r'^(?:status +|error\[)([\w-]+)|"status": "(\w+)"', re.MULTILINE)
FIGURES = re.compile(
    r'(?:^objective +|"objective": |^(?:generic|reduced|closed form).* optimal +)(-?\d[\d.e+-]*)',
    re.MULTILINE,
)
NUMBER = re.compile(r"-?\d+\.?\d*(?:e[+-]\d+)?")
# These lines leave something out, or vary with the machine and with how the program is built and solved.
UNCHECKED = re.compile(r"\.\.\.|^(certificate|size|solver|time|generic|reduced|closed form|the answers)\b")


def name_of(page):
    return page.relative_to(ROOT).with_suffix("").as_posix()


def check_lines(shown, printed):
    def parts(line):
        return NUMBER.sub("#", line).split(), [float(number) for number in NUMBER.findall(line)]

    lines = [parts(line) for line in printed.splitlines()]
    for line in shown.splitlines():
        words, numbers = parts(line)
        if words and not UNCHECKED.search(line):
            assert (words, pytest.approx(numbers, rel=1e-3, abs=1e-6)) in lines, f"{line}\n\n{printed}"


def run_console(block, capfd):
    for command, shown in re.findall(
        r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.replace("\\\n", ""), re.MULTILINE
    ):
        program, *arguments = shlex.split(command, comments=True)
        if program != "drodsl":
            continue
        capfd.readouterr()
        code, printed = main(arguments), "".join(capfd.readouterr())
        words = {"".join(groups) for groups in WORDS.findall(shown)}
        assert code == (2 if "error[" in shown else 1 if words - {"optimal", "feasible"} else 0), (
            f"{command}\n{printed}"
        )
        assert words <= {"".join(groups) for groups in WORDS.findall(printed)}, command
        if figures := [float(figure) for figure in FIGURES.findall(shown)]:
            found = [float(figure) for figure in FIGURES.findall(printed)]
            assert found == pytest.approx(figures, rel=2e-5, abs=1e-9), command
        check_lines(shown, printed)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_examples_of_a_page_run(page, tmp_path, monkeypatch, capfd):
    for place in (tmp_path, tmp_path / "models"):
        shutil.copytree(ROOT / "models", place, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "manual"}
    for fenced in FENCED.finditer(text):
        language, block = fenced[2], textwrap.dedent(fenced[3])
        above = "\n" * text.count("\n", 0, fenced.start(3))  # so that a failure names the page's own line
        if language == "dro":
            drodsl.loads(above + block, page.name)
            if name := re.match(r"# ([\w-]+\.dro)\n", block):
                Path(name[1]).write_text(block, encoding="utf-8")
        elif language == "python":
            capfd.readouterr()
            exec(compile(above + block, page, "exec"), namespace)
        elif language == "output":
            check_lines(block, capfd.readouterr().out)
        elif language == "console":
            run_console(block, capfd)


@pytest.mark.parametrize(
    "shown", ["objective  0.7025", "status  infeasible", '{"objective": 0.71}', "error[file]", "b  -1.75"]
)
def test_a_wrong_figure_is_noticed(shown, capfd):
    model = shlex.quote(str(ROOT / "models" / "svm_iris.dro"))
    with pytest.raises(AssertionError):
        run_console(f"$ drodsl solve {model}\n{shown}\n", capfd)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCED.sub("", page.read_text(encoding="utf-8")))
    links = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_contents_list_every_page():
    docs = ROOT / "docs"
    listed = re.findall(r"^- \[.+?\]\((.+?)\)", (docs / "contents.md").read_text(encoding="utf-8"), re.M)
    pages = {page.relative_to(docs).as_posix() for page in docs.rglob("*.md")}
    assert pages - set(listed) == {"index.md", "contents.md"}


@pytest.mark.parametrize("module", ["", ".estimators", ".metrics", ".pictures", ".api.plugins"])
def test_each_public_name_is_in_the_api_reference(module):
    page = ROOT / "docs" / "reference" / "api" / f"{module.rpartition('.')[2] or 'drodsl'}.md"
    words = set(re.findall(r"\w+", page.read_text(encoding="utf-8")))
    assert set(import_module(f"drodsl{module}").__all__) <= words
