"""A design's records in the shards: its macros, then each episode's corners.

The keys here are the stored format, whatever `Macros` calls its fields.
"""

import numpy as np

from tpuml.core.store.shards import Item, Record, Shards
from tpuml.placement.macros.netlist import Macros
from tpuml.placement.settings import ORDER_BONUS


def of_macros(macros: Macros) -> Record:
    """A run of fine-tuning knows its design by these arrays, in this order."""
    own_order = {} if macros.order_bonus == ORDER_BONUS else {"order_bonus": np.array(macros.order_bonus)}
    return {
        "size": macros.size,
        "canvas": macros.canvas,
        "obstacles": macros.obstacles,
        "first": macros.first,
        "macro": macros.macro,
        "offset": macros.offset,
        "weight": macros.weight,
        "box": macros.box,
        "number": macros.number,
        "may_mirror": macros.may_mirror,
        **own_order,
    }


def read_macros(shards: Shards, item: Item) -> Macros:
    record = shards.read(item)
    net_bonus, number_bonus = record.get("order_bonus", ORDER_BONUS)
    return Macros(
        size=record["size"],
        canvas=record["canvas"],
        obstacles=record["obstacles"],
        first=record["first"],
        macro=record["macro"],
        offset=record["offset"],
        weight=record["weight"],
        box=record["box"],
        number=record["number"],
        may_mirror=record["may_mirror"],
        order_bonus=(net_bonus, number_bonus),
    )


def of_episode(corners: np.ndarray) -> Record:
    return {"corner": corners}


def read_episode(shards: Shards, item: Item, episode: int) -> np.ndarray:
    """Each macro's corner; NaN for one that the episode leaves out."""
    return shards.read(item, 1 + episode)["corner"]
