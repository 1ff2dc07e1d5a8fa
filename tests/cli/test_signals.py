"""A signal at any stage leaves the best answer so far."""

import os
import signal

import numpy as np
import pytest

from tpuml import placement, ranking, scheduling
from tpuml.cli.main import main
from tpuml.placement.cells import rows
from tpuml.placement.cells.analytical import descent
from tpuml.placement.learn import tuning
from tpuml.placement.macros import moves
from tpuml.placement.policy.planner import inputs
from tpuml.ranking.programs import timing
from tpuml.scheduling.engine import rules, simulator
from tpuml.scheduling.search import tabu


@pytest.fixture(params=[signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def signalled(request, monkeypatch, tmp_path):
    """Runs a command that gets the signal when it first calls a function. Returns how often it called that."""

    def run(command, owner, name):
        function, calls = getattr(owner, name), []

        def sending(*arguments, **options):
            calls.append(turn := object())
            if calls[0] is turn:
                os.kill(os.getpid(), request.param)
            return function(*arguments, **options)

        with monkeypatch.context() as patch:
            patch.setattr(owner, name, sending)
            try:
                status = main(command.split())
            except SystemExit as end:
                status = end.code
        assert status == 128 + request.param
        return len(calls)

    monkeypatch.chdir(tmp_path)
    handlers = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: lambda *_: pytest.fail("killed")}
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    yield run
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.mark.parametrize(
    "stage",
    [(rules, "schedule"), (simulator, "draw"), (tabu.Tabu, "improve"), (scheduling, "write")],
    ids=lambda s: s[1],
)
def test_scheduling(signalled, stage):
    scheduling.write(problem := next(scheduling.generate("taillard")), "shop.json")
    signalled(f"schedule solve shop.json --out s.json --time-limit {0.2 if stage[1] == 'write' else 300}", *stage)
    assert scheduling.score(scheduling.read_schedule(problem, "s.json")).legal


@pytest.mark.parametrize(
    ("flags", "owner", "name"),
    [
        ("--macros-only", inputs, "board"),
        ("--macros-only --time-limit 300", moves, "sweep"),
        ("", descent, "advance"),
        ("", rows, "legalise"),
    ],
    ids=["rollouts", "annealing", "global placement", "legalisation"],
)
def test_placing(signalled, flags, owner, name):
    placement.write(next(placement.generate("mixed", 20)), "chip.aux")
    signalled(f"place solve chip.aux --out p.pl {flags}", owner, name)
    assert placement.score(placement.read_placement(placement.read("chip.aux", macros_only=bool(flags)), "p.pl")).legal


def test_rounds_against_congestion(signalled):
    placement.write(next(placement.generate("mixed", 20)), "chip.aux")
    assert signalled("place solve chip.aux --out p.pl --max-congestion 0.001", rows, "legalise") == 1
    assert placement.score(placement.read_placement(placement.read("chip.aux"), "p.pl")).legal


def test_finetuning(signalled):
    placement.write(next(placement.generate("floorplan", 9)), "chip.aux")
    signalled("place finetune chip.aux --out run --rollouts 9999", tuning.Tuning, "make_batch")
    assert placement.score(placement.read_placement(placement.read("chip.aux"), "run/best.pl")).legal


def test_tuning(signalled, write):
    write(
        "p.py",
        "import numpy as np\ndef make():\n    return (lambda *x: [a.sum(0) for a in x]), [np.ones((4, 5))] * 6\n",
    )
    assert signalled("rank tune p.py:make --policy random --out c.json", timing.Timer, "measure") <= 3
    function, arguments = (lambda *x: [a.sum(0) for a in x]), [np.ones((4, 5))] * 6
    assert ranking.apply("c.json", function, *arguments).speedup >= 1
