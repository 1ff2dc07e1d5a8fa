"""Data parallelism: weights on every device, batches split along their slots."""

from collections.abc import Sequence

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from tpuml.core.objective import Batch, Tree


class DataParallel:
    def __init__(self, devices: Sequence[jax.Device] | None = None) -> None:
        self.mesh = Mesh(np.array(devices or jax.devices()), ("data",))
        self.whole = NamedSharding(self.mesh, PartitionSpec())
        self.split = NamedSharding(self.mesh, PartitionSpec("data"))

    @classmethod
    def holding(cls, tree: Tree) -> "DataParallel":
        """The mesh that a replicated tree lives on."""
        return cls(list(jax.tree.leaves(tree)[0].sharding.mesh.devices.flat))

    def replicate(self, tree: Tree) -> Tree:
        return jax.device_put(tree, self.whole)

    def distribute(self, batch: Batch) -> Batch:
        """Put a host batch on the devices, filling the last with copies of slot 0 that weigh nothing."""
        count = len(jax.tree.leaves(batch.slots)[0])
        rows = np.arange(count + -count % self.mesh.size)
        real = rows < count
        slots = batch.slots if real.all() else jax.tree.map(lambda array: array[rows * real], batch.slots)
        slots, weight = jax.device_put((slots, real.astype(np.float32)), self.split)
        return Batch(slots, self.replicate(batch.shared), weight)
