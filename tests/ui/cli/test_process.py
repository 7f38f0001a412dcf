"""What only a real process can show."""

import json
import os
import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses signals and a pseudo-terminal")
DRODSL = [sys.executable, "-m", "drodsl"]


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [(["--help"], {"numpy", "lark", "rich"}), (["check", "svm.dro"], {"scipy", "pandas", "pyomo", "rich"})],
)
def test_quick_commands_leave_the_heavy_libraries_alone(folder, arguments, unwanted):
    code = f"import sys; from drodsl.ui.cli import main; assert main({arguments}) == 0; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not unwanted & set(loaded.stdout.splitlines()[-1].split())


def test_a_solvers_log_stays_out_of_the_json(folder):
    arguments = ["solve", "svm.dro", "--json", "--solver", "clarabel", "--option", "verbose=true"]
    done = subprocess.run([*DRODSL, *arguments], capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["status"] == "optimal"
    assert "Clarabel" in done.stderr


def test_redirected_csv_is_utf_8_whatever_the_code_page():
    code = f"from drodsl.ui.cli.text import say_csv; say_csv({'café,量'!a})"
    environment = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment) == "café,量\n".encode()


def test_a_closed_pipe(folder):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*DRODSL, "examples"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_closed_streams(folder):
    subprocess.run(["sh", "-c", '"$@" >&- 2>&-', "sh", *DRODSL, "solve", "svm.dro", "-o", "out"], check=True)
    assert json.loads((folder / "out").read_text())["status"] == "optimal"


def test_progress_on_a_terminal_then_ctrl_c(folder):
    endless = """
import signal, sys, time
from drodsl.ui.cli import main, progress
from drodsl.api.problem import Problem
signal.signal(signal.SIGINT, signal.default_int_handler)
progress.PATIENCE = 0
Problem.solve = lambda *_, progress, **__: (progress("round [7]"), time.sleep(60))
sys.exit(main(["solve", "svm.dro"]))
"""
    screen, terminal = os.openpty()
    child = subprocess.Popen(
        [sys.executable, "-c", endless],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env={**os.environ, "TERM": "xterm"},
    )
    os.close(terminal)
    shown = b""
    while b"round [7]" not in shown:
        shown += os.read(screen, 4096)
    child.send_signal(signal.SIGINT)
    while b"interrupted" not in shown:
        shown += os.read(screen, 4096)
    assert (child.communicate()[0], child.returncode) == (b"", 130)
    assert b"Traceback" not in shown
    os.close(screen)
