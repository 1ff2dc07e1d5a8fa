"""Stands in for `gcloud`. It takes only flags that version 588 has, and each worker is a folder.

As the real one, it repeats an ssh command that ends with 255, and refuses a node that is not ready.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

CLOUD = Path(os.environ["FAKE_CLOUD"])
STATE = CLOUD / "state"
WORKERS = [CLOUD / "workers" / str(index) for index in range(2)]


def parse(words):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    verbs = parser.add_subparsers(dest="verb")
    for verb, positional, required, optional, switches in (
        ("create", ["tpu"], ["--version"], ["--accelerator-type"], ["--spot"]),
        ("delete", ["tpu"], [], [], []),
        ("list", [], [], ["--format"], []),
        ("ssh", ["tpu"], [], ["--worker", "--command"], []),
        ("scp", ["source", "destination"], [], ["--worker"], []),
    ):
        own = verbs.add_parser(verb, allow_abbrev=False)
        for name in (*positional, *optional):
            own.add_argument(name)
        for name in ("--zone", *required):
            own.add_argument(name, required=True)
        for name in ("--quiet", *switches):
            own.add_argument(name, action="store_true")
    return parser.parse_args(words)


def ssh(worker, command):
    home = {**os.environ, "HOME": str(worker)}
    while True:  # as sshd does, it waits for all that hold its output open
        done = subprocess.run(["sh", "-c", command], cwd=worker, env=home, stdout=subprocess.PIPE, text=True)
        if not (dropped := worker / "drop the next connection").exists():
            print(done.stdout, end="")
            return done.returncode
        dropped.unlink()


def main(words):
    with (CLOUD / "calls").open("a") as calls:
        calls.write(f"{words[1 if words[0] == 'storage' else 3]}\n")
    if (CLOUD / "offline").exists():
        return "ERROR: the network is unreachable"
    if words[:3] == ["storage", "cp", "--recursive"]:
        shutil.copytree(CLOUD / words[3].removeprefix("made-up://"), Path(words[4], Path(words[3]).name))
        return 0
    assert words[:3] == ["compute", "tpus", "tpu-vm"]
    asked = parse(words[3:])
    state = STATE.read_text() if STATE.exists() else None
    if asked.verb == "list":
        assert asked.format == "value(name.basename(),state)"
        print("tpuml-2\tPREEMPTED" + f"\ntpuml\t{state}" * bool(state))
        return 0
    if asked.verb == "create":
        if state:
            return "ERROR: ALREADY_EXISTS"
        for worker in WORKERS:
            worker.mkdir(parents=True)
        STATE.write_text("READY")
        return 0
    if asked.verb == "delete" and state:
        shutil.rmtree(CLOUD / "workers")
        STATE.unlink()
        return 0
    if state != "READY":
        return f"ERROR: the TPU is {state}"
    workers = WORKERS if asked.worker == "all" else WORKERS[:1]
    if asked.verb == "ssh":
        return max([ssh(worker, asked.command) for worker in workers])
    for worker in workers:
        shutil.copy(*(path.replace("tpuml:", f"{worker}/") for path in (asked.source, asked.destination)))
    return 0


sys.exit(main(sys.argv[1:]))
