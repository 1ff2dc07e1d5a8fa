"""Data parallelism: weights on every device, batches split along their slots."""

from collections.abc import Sequence

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from tpuml.core.runtime.jit import own_settings
from tpuml.core.values import Tree

AXIS = "data"


class DataParallel:
    """By default over this process's devices."""

    @own_settings()
    def __init__(self, devices: Sequence[jax.Device] | None = None) -> None:
        self.mesh = Mesh(np.array(sorted(devices or jax.local_devices(), key=lambda d: d.process_index)), (AXIS,))
        self.whole = NamedSharding(self.mesh, PartitionSpec())
        self.parts = NamedSharding(self.mesh, PartitionSpec(AXIS))

    @classmethod
    def holding(cls, tree: Tree) -> "DataParallel":
        """The mesh that a replicated tree lives on."""
        return cls(list(jax.tree.leaves(tree)[0].sharding.mesh.devices.flat))

    def replicate(self, tree: Tree) -> Tree:
        """Every process passes the same host arrays."""
        return self._put(tree, self.whole)

    def split(self, tree: Tree) -> Tree:
        """Every process passes its own slots, equally many for each of its devices."""
        return self._put(tree, self.parts)

    def local(self, tree: Tree) -> Tree:
        """A replicated tree as this process alone holds it, without a copy."""
        if not self.mesh.is_multi_process:
            return tree
        whole = DataParallel(self.mesh.local_devices).whole
        return jax.tree.map(
            lambda x: jax.make_array_from_single_device_arrays(x.shape, whole, [s.data for s in x.addressable_shards]),
            tree,
        )

    @own_settings()
    def _put(self, tree: Tree, sharding: NamedSharding) -> Tree:
        if not self.mesh.is_multi_process:
            return jax.device_put(tree, sharding)
        return jax.tree.map(lambda x: jax.make_array_from_process_local_data(sharding, np.asarray(x)), tree)
