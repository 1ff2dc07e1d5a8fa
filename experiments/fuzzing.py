"""Feeds every parser damaged copies of valid files, for some minutes. Each must give a result or an `InputError`."""

import gzip
import io
import itertools
import re
import shutil
import sys
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from experiments import tables
from experiments.data import OUT, data
from tpuml import InputError, placement, ranking, scheduling
from tpuml.core import settings
from tpuml.core.hlo import reading
from tpuml.core.store import model_file
from tpuml.ranking.formats import indices
from tpuml.ranking.model import pruning

WORK = OUT / "fuzz"
_WORDS = [
    b"",
    b"0",
    b"-1",
    b"1e999",
    b"nan",
    b"1e-320",
    b"9" * 12,
    b"9" * 30,
    b"0.5",
    b"x",
    b"(",
    b";",
    b'"',
    b"{",
    b"\n",
    b"\xc3\xa9",
    b"\xc2\xb2",
]
_SLOW_SECONDS = 20

Target = tuple[Path, Callable[[], Any]]


def targets() -> Iterator[Target]:
    """A file to damage, and what reads it."""

    def copied(*parts: str, to: str = "") -> Path:
        (WORK / to).mkdir(parents=True, exist_ok=True)
        source = data(*parts)
        target = WORK / to / Path(*parts).name.removesuffix(".gz")
        target.write_bytes(gzip.decompress(source.read_bytes()) if source.suffix == ".gz" else source.read_bytes())
        return target

    def written(name: str, content: str | bytes) -> Path:
        (WORK / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return WORK / name

    def schedule(path: Path, **options: Any) -> Target:
        return path, lambda: scheduling.solve(scheduling.read(path, **options), policy="critical-path", refine=False)

    def place(path: Path, design: Path, **options: Any) -> Target:
        return path, lambda: placement.score(placement.Placement.given(placement.read(design, **options))).proxy_costs

    yield schedule(copied("scheduling/jobshop/instances/ft06.txt"))
    yield schedule(copied("scheduling/stg/robot.stg"), processors=2)
    yield schedule(copied("scheduling/psplib/j30/j301_1.sm"))
    yield schedule(copied("scheduling/wfcommons/helloworld-forkjoin-10-chameleon.json"), processors=2)
    yield schedule(written("taillard.txt", "2 2\nTimes\n1 2\n3 4\nMachines\n1 2\n2 1\n"))
    yield schedule(written("tasks.csv", 'id,duration,after,cpu\na,1.5,,1\nb,2,a,2\nc,1,"a,b",1\n'), capacity={"cpu": 2})
    calendar = {"begin": "2027-01-04", "work": "Mon-Fri 08:00-16:00", "holidays": written("free.txt", "2027-01-05\n")}
    orders, colours = (written(name, Path("examples", name).read_bytes()) for name in ("orders.csv", "colours.csv"))
    read_orders = schedule(orders, **calendar, setups=colours)[1]
    yield from ((path, read_orders) for path in (orders, colours, calendar["holidays"]))
    project = "ID,Duration,Predecessors,Level,Resources\n1,9d,,1,\n2,2d,,2,a[50%]\n3,1 wk,2SS+1 day,2,a/b\n4,0,1,1,\n"
    yield schedule(written("project.csv", project))
    scheduling.write(plan := read_orders(), dispatch := WORK / "dispatch.csv")
    yield dispatch, lambda: scheduling.score(scheduling.read_schedule(plan.problem, dispatch))
    yield schedule(copied("scheduling/flexible/mk01.fjs"))
    yield schedule(copied("scheduling/unlike/dagbench/crop_disease.json"))
    yield schedule(copied("scheduling/wfcommons/helloworld-forkjoin-10-chameleon.json", to="machines"), bandwidth=1e6)
    yield schedule(written("open.txt", "2 3\n1 2 3\n3 2 1\n"), format="open")
    yield schedule(written("project.rcp", "3 1\n4\n0 0 2 2 3\n2 3 0\n4 2 0\n"))
    example = Path("examples/workshop.json")
    yield schedule(written("graph.json", example.read_bytes()))
    problem = scheduling.read(example)
    for path in (WORK / "schedule.json", WORK / "schedule.csv"):
        scheduling.write(scheduling.solve(problem, policy="critical-path"), path)
        yield path, lambda path=path: scheduling.score(scheduling.read_schedule(problem, path))

    placement.write(next(placement.generate("mixed", 4)), aux := WORK / "chip.aux")
    for suffix in (".aux", ".nodes", ".nets", ".pl", ".scl"):
        yield place(aux.with_suffix(suffix), aux)
    blocks, *others = (copied(f"placement/mcnc/ami33/ami33.{suffix}") for suffix in ("blocks", "nets", "pl"))
    yield from (place(path, blocks) for path in (blocks, *others))
    lef = "UNITS DATABASE MICRONS 1000 ; END UNITS\nMANUFACTURINGGRID 0.01 ;\nLAYER m1 TYPE ROUTING ; END m1\n"
    lef += "SITE s SIZE 0.2 BY 1 ; END s\nMACRO M CLASS BLOCK ; SIZE 2 BY 3 ; SYMMETRY X Y ; ORIGIN 0 0 ;\n"
    lef += "PIN p PORT LAYER m1 ; RECT 0 0 0.1 0.1 ; END END p END M\nMACRO C CLASS CORE ; SIZE 0.4 BY 1 ;"
    lef += " PIN p END p END C\n"
    design = "DESIGN d ;\nUNITS DISTANCE MICRONS 1000 ;\nDIEAREA ( 0 0 ) ( 9000 9000 ) ;\n"
    design += "ROW r s 0 0 N DO 40 BY 1 STEP 200 0 ;\nTRACKS X 0 DO 40 STEP 200 LAYER m1 ;\nCOMPONENTS 2 ;\n"
    design += "- a M + PLACED ( 0 2000 ) N ;\n- b C + FIXED ( 0 0 ) FS ;\nEND COMPONENTS\n"
    design += "PINS 1 ;\n- i + NET n + LAYER m1 ( 0 0 ) ( 5 5 ) + PLACED ( 0 9 ) N ;\nEND PINS\n"
    design += "BLOCKAGES 1 ;\n- PLACEMENT RECT ( 8000 0 ) ( 9000 10 ) ;\nEND BLOCKAGES\n"
    design += "NETS 1 ;\n- n ( a p ) ( b p ) ( PIN i ) + WEIGHT 2 ;\nEND NETS\nEND DESIGN\n"
    yield from (place(path, WORK / "d.def") for path in (written("d.def", design), written("d.lef", lef)))
    netlist, plc = (
        copied("placement/circuit_training/toy_macro_stdcell", n, to="ct") for n in ("netlist.pb.txt", "initial.plc")
    )
    yield from (place(path, netlist) for path in (netlist, plc))

    for family in ("layout", "tile"):  # not compressed, so that the damage reaches the arrays
        ranking.write(graph := next(ranking.generate(family, 6, configs=4)), path := WORK / f"{family}.npz")
        np.savez(plain := io.BytesIO(), **np.load(path))
        yield written(path.name, plain.getvalue()), lambda path=path: pruning.prune(ranking.read(path))
    table = written("r.csv", "ID,TopConfigs\nlayout:xla:default:layout,3;1;0;2\n")
    graph = ranking.read(WORK / "layout.npz")
    yield table, lambda: ranking.score(*ranking.read_rankings([graph], table))
    rows = written("rows.json", '{"layout": [0, 1, 3]}')
    yield rows, lambda: indices.read(rows, graph)
    module = reading.from_function(lambda x, w: (x @ w)[:, np.arange(2)].sum(), np.ones((3, 4)), np.ones((4, 5)))
    tuning = copied("ranking/pb/op_tuning_data.pb")
    for path in (written("module.pb", module.SerializeToString()), tuning):
        yield path, lambda path=path: [pruning.prune(graph) for graph in ranking.convert(path, configs=3)]
    yield schedule(WORK / "module.pb")
    config = written("c.toml", "steps = 5\nlearning_rate = 0.1\n[network]\nwidth = 32\n")
    yield config, lambda: settings.resolve(ranking.PRESETS, config=config)
    model_file.save(model_file.Model("rank", {}, {"a": {"b": np.ones(2)}}), model := WORK / "m.safetensors")
    yield model, lambda: model_file.load(model)


def damaged(content: bytes, random: np.random.Generator) -> bytes:
    for _ in range(random.integers(1, 4)):
        words = [found.span() for found in re.finditer(rb"[\w.+-]+|[^\w\s]", content)] or [(0, 0)]
        lines = [found.span() for found in re.finditer(rb".*\n?", content)]
        at = random.integers(len(content) + 1)
        start, end = random.choice(words)
        first, last = random.choice(lines)
        other = content[slice(*random.choice(words))]
        content = (
            content[:start] + _WORDS[random.integers(len(_WORDS))] + content[end:],
            content[:start] + other + content[end:],
            content[:first] + content[last:],
            content[:last] + content[first:],
            content[:at],
            content[:at] + random.bytes(1) + content[at + 1 :],
        )[random.choice(6, p=[0.35, 0.15, 0.15, 0.1, 0.05, 0.2])]
    return content


def main(minutes: float, seed: int = 0) -> None:
    shutil.rmtree(WORK, ignore_errors=True)
    warnings.simplefilter("ignore")
    found = list(targets())
    random = np.random.default_rng(seed)
    counts = Counter()
    faults = {}
    for _, read in found:
        read()
    end = time.monotonic() + 60 * minutes
    for path, read in itertools.takewhile(lambda _: time.monotonic() < end, itertools.cycle(found)):
        whole = path.read_bytes()
        began = time.process_time()
        fault = None
        path.write_bytes(content := damaged(whole, random))
        try:
            read()
            counts["result"] += 1
        except InputError:
            counts["clean error"] += 1
        except Exception as error:
            place = [
                frame for frame in traceback.extract_tb(error.__traceback__) if "tpuml" in Path(frame.filename).parts
            ][-1]
            fault = f"{Path(place.filename).name}:{place.lineno} {type(error).__name__}", str(error)[:100]
        fault = fault or ((f"{path.name} is slow", "") if time.process_time() - began > _SLOW_SECONDS else None)
        if fault and fault[0] not in faults:
            faults[fault[0]] = WORK / f"fault-{len(faults)}-{path.name}"
            faults[fault[0]].write_bytes(content)
            print(*fault, faults[fault[0]], flush=True)
        path.write_bytes(whole)
    tables.header("files", "results", "clean errors", "kinds of fault")
    tables.row(len(found), counts["result"], counts["clean error"], len(faults))
    sys.exit(bool(faults))


if __name__ == "__main__":
    main(float(sys.argv[1]), *map(int, sys.argv[2:]))
