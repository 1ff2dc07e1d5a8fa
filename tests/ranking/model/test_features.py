from dataclasses import replace

import numpy as np

from tpuml import ranking
from tpuml.ranking import schema
from tpuml.ranking.model import choices, pruning


def test_pruning_keeps_only_edges_that_touch_a_configurable_node(graph):
    edges = np.array([[1, 0], [2, 1], [2, 0], [5, 2]])
    pruned = pruning.prune(replace(graph, edges=edges, configurable=np.array([1, 7])))
    assert pruned.edges.tolist() == [[1, 0], [2, 1]]
    assert pruned.configurable.tolist() == [1, 3]
    assert pruned.features[0, schema.SCALED :].tolist() == [2, 1, 0, -1, -1, -1]


def test_traits_tell_a_moved_layout_from_the_default(graph):
    axes = pruning.prune(graph).tensors[[0, 0, 0]]
    table = np.full((3, 18), -1)
    table[1, :3], table[2, :3] = (2, 1, 0), (0, 2, 1)
    traits, shape = choices.traits(table, axes)[:, 0], graph.features[1, schema.DIMENSIONS][:3]
    assert traits[:, 3].tolist() == [0, 0, 1]
    np.testing.assert_allclose(2 ** (6 * traits[:, 19]), shape[[2, 2, 0]], rtol=1e-5)


def test_real_graphs_prune_to_their_known_sizes(data):
    known = {"derived/alexnet_train_batch_32.npz": (73, 29_905), "npz/layout/xla/default/train/unet3d.npz": (168, 681)}
    for path, sizes in known.items():
        graph = ranking.read(data / "ranking" / path)
        assert (len(pruning.prune(graph).opcode), len(graph.configs.distinct())) == sizes
    assert graph.collection == "layout:xla:default"
