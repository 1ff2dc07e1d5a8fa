"""A DEF's routing tracks: where macros stand on them, and how many there are."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from tpuml.placement import shapes
from tpuml.placement.formats.def_text import Text
from tpuml.placement.formats.lef import Library, Master
from tpuml.placement.rules import Supply, Tracks

_TRACKS = re.compile(r"(?is)TRACKS\s+([XY])\s+(-?\d{1,15})\s+DO\s+\d+\s+STEP\s+([1-9]\d{0,14})\b.*?LAYER\s(.*)")
_WIRE = re.compile(
    r"(?i)\b(?:ROUTED|FIXED|COVER|NEW)\s+(\S+)\s+([1-9]\d*)\s[^()]*(\(\s*\S+\s+\S+\s*\)\s*\(\s*\S+\s+\S+\s*\))"
)


def _patterns(text: Text, library: Library) -> dict[str, list[tuple[int, int]]]:
    """Each layer's first tracks and their steps, in database units, for wires in its preferred direction."""
    found = defaultdict(set)
    for statement in text.statements("TRACKS"):
        if match := _TRACKS.match(statement.text):
            for name in match[4].split():
                if name in library.layers and library.layers[name].axis == "YX".index(match[1].upper()):
                    found[name].add((int(match[2]), int(match[3])))
    return {name: sorted(own) for name, own in found.items()}


def tracks(text: Text, library: Library, masters: Sequence[Master], nodes: int) -> Tracks:
    """Where a macro may stand so that most of its signal pins lie on tracks of their layer."""
    grid = max(1, round(library.grid * text.units))
    patterns = _patterns(text, library)
    table = np.tile(np.array([grid, 0.0, 0.0])[:, None, None], (1, nodes, 2))
    for node, master in enumerate(masters):
        for axis in range(2 * (master.kind == "BLOCK")):
            layers = [
                name for name in master.signal_layers.values() if name in patterns and library.layers[name].axis != axis
            ]
            if not layers or not master.size:
                continue
            layer = Counter(layers).most_common(1)[0][0]
            start, step = patterns[layer][-1]
            at = np.array([master.pins[pin][axis] for pin, own in master.signal_layers.items() if own == layer])
            offsets = (np.round(x * text.units).astype(int) for x in (at, master.size[axis] - at))
            phases = [Counter(((start - x) % step).tolist()).most_common(1)[0][0] for x in offsets]
            table[:, node, axis] = np.lcm(step, grid), *(round(phase / grid) * grid for phase in phases)
    pitch, phase, mirrored_phase = table / text.units
    return Tracks(pitch, phase, mirrored_phase, grid / text.units)


def supply(text: Text, library: Library, masters: Sequence[Master], nodes: int) -> Supply | None:
    """From the tracks, or else the layers' pitches. The lowest layer is left to the cells' own wires."""
    patterns = _patterns(text, library)
    per_length = {}
    for name, layer in list(library.layers.items())[1:]:
        pitch = layer.pitch[layer.axis - 1] if layer.pitch else 0
        count = sum(text.units / step for _, step in patterns.get(name, ())) if patterns else pitch and 1 / pitch
        per_length[name] = count * np.eye(2)[layer.axis]
    total = sum(per_length.values(), np.zeros(2))
    if not total.all():
        return None
    taken_by_node = np.zeros((nodes, 2))
    for node, master in enumerate(masters):
        if master.kind != "CORE" and master.size and all(master.size):
            for name in master.obstructed.keys() & per_length:
                taken_by_node[node] += per_length[name] * min(1, master.obstructed[name] / np.prod(master.size))
    obstructions = [(name, box) for name, box in _obstructions(text) if name in per_length]
    return Supply(
        tracks=total,
        taken_by_node=taken_by_node,
        obstructions=np.reshape([box for _, box in obstructions], (-1, 4)),
        taken=np.reshape([per_length[name] for name, _ in obstructions], (-1, 2)),
    )


def _obstructions(text: Text) -> list[tuple[str, np.ndarray]]:
    """The layers and boxes of routing blockages and of power wires."""
    found = []
    for blockage in text.section("BLOCKAGES"):
        if match := re.match(r"(?is)LAYER\s+(\S+)(?!.*\+\s*(?:SLOTS|FILLS)\b)\s", blockage.text):
            found += [(match[1], box) for box in text.shape(blockage)]
    for net in text.section("SPECIALNETS"):
        for name, width, ends in _WIRE.findall(net.text):
            reach = int(width) / 2 / text.units
            found.append((name, shapes.around(text.points(net, ends)) + reach * np.array([-1, -1, 1, 1])))
    return found
