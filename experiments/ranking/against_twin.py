"""The paper's networks beside their PyTorch twin: `agreement` with the same weights, and `speed`."""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from experiments import measuring, tables
from experiments.data import OUT, data
from tpuml import configure_process, ranking
from tpuml.core.runtime import malloc
from tpuml.core.settings import override
from tpuml.core.store.shards import Shards
from tpuml.ranking import schema
from tpuml.ranking.learn.preparing import statistics
from tpuml.ranking.learn.records import ranks
from tpuml.ranking.model import pruning
from tpuml.ranking.settings import presets

CASES = {
    73: ("derived/alexnet_train_batch_32.npz", 64),
    223: ("npz/layout/xla/default/valid/unet_3d.4x4.bf16.npz", 64),
    2850: ("npz/layout/nlp/default/test/3a0c5517a87df8d82fd637b83298a3ba.npz", 32),
}
PREDICTED = 512
CONTENDERS = ("twin", "compiled", "tpuml")
"""The second is the twin under `torch.compile`."""


def twin_inputs(graph: ranking.Graph, fitted: dict[str, Any]) -> tuple[Any, Any]:
    """The graph and all its configs."""
    import torch

    from experiments.ranking import twin

    pruned = pruning.prune(graph)
    configs = graph.configs.unpack()
    scaled = pruning.standardised(pruned.features[:, : schema.SCALED], fitted, "nodes", False)
    whole = pruned.features[:, schema.SCALED :], pruned.opcode, pruned.edges, pruned.configurable
    configs = pruning.standardised(configs[:, 0], fitted, "configs", False) if graph.is_tile else configs
    return twin.Inputs(torch.tensor(scaled), *(torch.tensor(x).long() for x in whole)), torch.tensor(configs)


def differences(
    graph: ranking.Graph, collection: str, spare_nodes: int, spare_configs: int
) -> tuple[float, float, float]:
    """The largest differences of scores, gradients and `predict`'s scores, without dropout."""
    import jax
    import torch

    from experiments.ranking import twin
    from tpuml.core.runtime import padding
    from tpuml.core.store.model_file import Model
    from tpuml.ranking.model import features, networks

    settings = presets(collection)["paper"]
    pruned = pruning.prune(graph)
    count = len(graph.runtime)
    fitted = statistics(graph, pruned, np.arange(count))
    network = settings.network
    shape = [padding.bucket(size + 1, 8, 64) + spare_nodes for size in pruned.sizes.values()]
    inputs = features.inputs(pruned, fitted, network, shape)
    real = np.arange(count + spare_configs) < count
    configs = padding.pad_rows(features.configs(pruned, fitted, network, graph.configs.choice, shape[0]), len(real))
    module = networks.ranker(network, graph.is_tile)
    rank = ranks(graph.runtime)
    arguments = *jax.device_put((inputs, configs, real)), None
    weights = jax.jit(module.init)(jax.random.key(0), *arguments)["params"]
    weights = jax.tree.map(
        lambda x: x + np.random.default_rng(x.size).normal(0, 0.02, x.shape).astype(x.dtype), weights
    )

    def loss(weights: Any) -> Any:
        scores = module.apply({"params": weights}, *arguments)
        return networks.pairwise_hinge(scores, *jax.device_put((padding.pad_rows(rank, len(real)), real))), scores

    gradient, scores = jax.jit(jax.grad(loss, has_aux=True))(weights)
    other = (twin.Tile() if graph.is_tile else twin.Layout(network.cross_config)).eval()
    other.load_state_dict(twin.as_state(weights))
    expected = other(*twin_inputs(graph, fitted))
    twin.hinge(expected, torch.tensor(rank)).backward()
    ours = twin.as_state(gradient)
    expected = expected.detach().numpy()
    predicted = ranking.predict(graph, Model("rank", asdict(settings), jax.device_get(weights), fitted)).scores
    worst = max(float((ours[name] - parameter.grad).abs().max()) for name, parameter in other.named_parameters())
    return float(abs(scores[:count] - expected).max()), worst, float(abs(predicted - expected).max())


def labelled(nodes: int) -> ranking.Graph:
    """The large graph is a test file, and gets generated labels."""
    graph = ranking.read(data("ranking", CASES[nodes][0]))
    graph = graph.with_rows(np.random.default_rng(0).permutation(graph.configs.distinct())[:PREDICTED])
    return graph if graph.runtime is not None else replace(graph, runtime=1 + np.arange(PREDICTED))


def agreement() -> None:
    tables.header("largest difference", "spare nodes, configs", "scores", "gradients", "`predict`")
    tile = max(ranking.convert(data("ranking/pb/op_tuning_data.pb")), key=lambda g: len(g.runtime))
    cases = {"layout:xla:default": labelled(223), "layout:xla:random": labelled(73), "tile:xla": tile}
    for collection, graph in cases.items():
        for spare in ((0, 0), (320, 24)):
            found = differences(graph.with_rows(np.arange(40)), collection, *spare)
            tables.row(collection, spare, *(f"{difference:.0e}" for difference in found))


def median_seconds(call: Callable[[], Any], repeats: int) -> float:
    call()
    seconds = []
    for _ in range(repeats):
        began = time.process_time()
        call()
        seconds.append(time.process_time() - began)
    return float(np.median(seconds))


def tpuml_call(folder: Path, configs: int, what: str) -> Callable[[], Any]:
    from tpuml.core.train.trainer import Trainer
    from tpuml.ranking.learn.objective import RankingObjective

    settings = override(ranking.PRESETS["paper"], {"configs": configs, "shuffles": 1})
    trainer = Trainer(RankingObjective(Shards(folder / "shards"), settings))
    state = trainer.initial_state()
    stepper = trainer.stepper
    graph = ranking.read(folder / "graph.npz")
    model = trainer.objective.export(state["weights"])
    held = list(stepper.parallel.replicate((state["weights"], state["moments"])))

    def step() -> None:
        *held[:], metrics = stepper.compiled(*held, *stepper.arguments(*stepper.load(1), 1))
        float(metrics["loss"])

    return step if what == "step" else lambda: ranking.predict(graph, model)


def twin_call(folder: Path, configs: int, what: str, compiled: bool) -> Callable[[], Any]:
    import torch

    from experiments.ranking import twin

    graph = ranking.read(folder / "graph.npz")
    model = twin.Layout(cross=True)
    if compiled:
        model.compile()
    inputs, values = twin_inputs(graph, Shards(folder / "shards").statistics)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=1e-5)
    runtime = torch.tensor(graph.runtime)

    def step() -> None:
        optimiser.zero_grad()
        twin.hinge(model(inputs, values[:configs]), runtime[:configs]).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimiser.step()

    @torch.inference_mode()
    def predict() -> Any:
        return [model.eval()(inputs, chunk) for chunk in values.split(128)]

    return step if what == "step" else predict


def speed() -> None:
    tables.header("pruned nodes", "work", "twin, CPU-s", "compiled", "tpuml", "ratio", "twin, GiB", "tpuml")
    for nodes, (_, configs) in CASES.items():
        folder = OUT / "twin" / str(nodes)
        ranking.write(labelled(nodes), folder / "graph.npz")
        ranking.prepare([folder / "graph.npz"], folder / "shards")
        for what, label in (("step", f"a step of {configs} configs"), ("predict", f"predicting {PREDICTED}")):
            for who in CONTENDERS[1:]:  # fills their caches, so that compiling adds nothing to the peak memory
                measuring.python("-m", __spec__.name, who, folder, configs, what)
            *twins, ours = (measuring.python("-m", __spec__.name, who, folder, configs, what) for who in CONTENDERS)
            best = min(twins, key=lambda run: run.result)
            seconds = [run.result for run in (*twins, ours)]
            tables.row(nodes, label, *seconds, best.result / ours.result, best.gibibytes, ours.gibibytes)


def time_one(who: str, folder: str, configs: str, what: str) -> float:
    """Both frameworks get the same settings of `malloc`."""
    if who == "tpuml":
        configure_process()
        call = tpuml_call(Path(folder), int(configs), what)
    else:
        malloc.reuse_freed_memory()
        call = twin_call(Path(folder), int(configs), what, compiled=who == "compiled")
    return median_seconds(call, 3 if folder.endswith("2850") else 9)


if __name__ == "__main__":
    if sys.argv[1] in CONTENDERS:
        print(json.dumps(time_one(*sys.argv[1:])))
    else:
        {"agreement": agreement, "speed": speed}[sys.argv[1]]()
