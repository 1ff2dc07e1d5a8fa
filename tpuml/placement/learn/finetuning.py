"""`place finetune`: the run that tunes a policy to one design, and its best placement."""

import hashlib
from dataclasses import replace
from pathlib import Path

from tpuml.core.errors import InputError, located, option
from tpuml.core.io import buckets, files, outputs
from tpuml.core.runtime.clock import Stopwatch
from tpuml.core.settings import checked
from tpuml.core.store import model_file
from tpuml.core.store.model_file import ModelLike
from tpuml.core.train import run
from tpuml.core.train.trainer import Trainer
from tpuml.core.values import Tree
from tpuml.placement import formats
from tpuml.placement.learn import records, tuning
from tpuml.placement.macros.alignment import aligned
from tpuml.placement.macros.netlist import Macros, extract, to_placement
from tpuml.placement.policy import trained
from tpuml.placement.settings import FINETUNING_PRESETS, TASK, Finetuning
from tpuml.placement.types import Design, Placement

_FIRST_SHIPPED = "b4743b8cc09d11983eac4ec9224781856c744a7dfb42931977a7fd6257cf45d2"
"""The fingerprint of release 0.1.0's weights. A run that began with them goes on from its own."""


def finetune(
    design: Design,
    out: files.PathLike,
    settings: Finetuning | None = None,
    *,
    model: ModelLike | None = None,
    from_scratch: bool = False,
    progress: bool = False,
) -> Placement:
    """Tune the policy to one design's macros, or continue doing so, and return its best rollout.

    Args:
        design: Only its macros move.
        out: The run's folder. The best rollout is written there too, as `best.pl` or in the design's own format.
        settings: One of `FINETUNING_PRESETS`, perhaps changed with `dataclasses.replace`. By default, `default`.
        model: A run, a model file or a trained model to start from. By default, the shipped weights.
        from_scratch: Keep the model's shape and circuit token, but start from fresh weights.
        progress: Show a progress bar.
    """
    watch = Stopwatch()
    settings = checked(settings or FINETUNING_PRESETS["default"])
    design = replace(design, macros_only=True)
    start, network = trained.load(model)
    with located(design.name), design.explaining_no_room():
        if not design.macro.any():
            raise InputError(f"has no macros to place; name some with {option('nodes')} or {option('free_macros')}")
        if settings.wire_factor and (from_scratch or network.kind != "paper"):
            raise InputError(f"{option('wire_factor')} needs a trained network of the published kind; leave it at 0")
        netlist = extract(design)
        # A run of release 0.1.0 knew only blocks. It goes on so, and its best rollout is then made legal.
        bare = extract(replace(design, areas=(), regions=(), region_of=None, own_halo=None))
        origin = model_file.fingerprint(start.weights)
        started_on = run.data(out, TASK)
        if model is None and started_on == _fingerprint(bare, _FIRST_SHIPPED, from_scratch):
            start, network = trained.load(out)
            origin = _FIRST_SHIPPED
        seen = bare if started_on == _fingerprint(bare, origin, from_scratch) else netlist
        objective = tuning.objective_for(seen, settings, start, network)
        objective.data = _fingerprint(seen, origin, from_scratch)
    name = f"best{formats.output_suffix(design)}"
    if isinstance(folder := buckets.locate(out), Path):
        outputs.refuse_inputs([folder / name], design.sources)

    def best_of(state: Tree) -> Placement:
        with located(design.name), design.explaining_no_room():
            return to_placement(design, aligned(design, netlist, tuning.best_layout(state)))

    def write_best(state: Tree, folder: Path) -> None:
        formats.write(best_of(state), folder / name)

    init_from = None if from_scratch else start
    _, state = Trainer(objective).fit(out, init_from=init_from, progress=progress, conclude=write_best)
    return replace(best_of(state), policy="learned", samples=int(state["rollouts"])).timed(watch)


def _fingerprint(netlist: Macros, weights: str, from_scratch: bool) -> str:
    origin = f"{weights} {from_scratch}".encode()
    return hashlib.sha256(
        b"".join(array.tobytes() for array in records.of_macros(netlist).values()) + origin
    ).hexdigest()
