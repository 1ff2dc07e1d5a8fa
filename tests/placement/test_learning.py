import json
from dataclasses import replace

import jax
import numpy as np
import pytest

from experiments.placement import ispd2005
from tests.contracts import check_step
from tpuml import placement
from tpuml.core.settings import override
from tpuml.core.store.shards import Shards
from tpuml.placement.learn.finetuning import FinetuningObjective
from tpuml.placement.learn.token_training import TokenObjective, TokenSettings, link_scores
from tpuml.placement.learn.training import PolicyObjective
from tpuml.placement.macros.netlist import extract, wirelength
from tpuml.placement.metrics.wirelength import spanning_tree_length
from tpuml.placement.policy import features, ordering, rollout, sampling, trained, transformer
from tpuml.placement.policy.layouts import from_cells
from tpuml.placement.policy.network import DecisionTransformer
from tpuml.placement.settings import Network

SMALL = {"grid": 24, "context": 12, "layers": 1, "heads": 2, "width": 8}


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    *train, valid = placement.generate("floorplan", 16, count=4)
    return Shards(placement.prepare(train, tmp_path_factory.mktemp("place") / "shards", valid=[valid], episodes=2))


@pytest.mark.parametrize("name", ["ibm01", "ibm02", "ibm03", "ibm04"])
def test_the_environment_replays_chipformers_episodes(data, name):
    aux = data / f"placement/iccad04/{name}/{name}.aux"
    trace = json.loads(aux.with_suffix(".chipformer_trace.json").read_text())
    design = placement.read(aux, nodes=aux.with_suffix(".chipformer_nodes.txt"))
    netlist, nodes = (
        extract(design)._replace(canvas=np.full(2, float(trace["canvas"]))),
        np.flatnonzero(design.macro),
    )
    gridded, cells = features.on_grid(netlist, Network(kind="paper")), np.stack(np.divmod(trace["actions"], 84), axis=1)
    assert [design.names[node] for node in nodes[gridded.order[:256]]] == trace["order"]
    taken, rewards, seen, _ = jax.jit(rollout.replay)(features.with_steps(gridded.episode, 256), cells)
    assert np.array_equal(taken, cells)
    assert rewards.tolist() == trace["rewards"]
    for mask, key in (
        (seen.view, "view_mask_sum"),
        (seen.forbidden, "forbidden_cells"),
        (seen.wire, "wire_mask_sum_unscaled"),
    ):
        assert np.asarray(mask, float).sum(axis=(1, 2)).tolist() == trace[key]
    position, placed = design.position.copy(), nodes[gridded.order[:256]]
    position[placed] = cells * gridded.pitch
    result = placement.Placement(
        replace(design, macro=np.isin(np.arange(len(position)), placed)), position, design.orientation
    )
    assert placement.score(result).macro_hpwl == pytest.approx(trace["hpwl"], rel=1e-9)
    assert spanning_tree_length(result) == pytest.approx(trace["mst"], rel=1e-9)


def test_rewards_add_up_to_the_wirelength_on_any_canvas_whatever_the_padding(macros_only):
    netlist = extract(replace(macros_only, core=macros_only.core * [1, 1, 2.5, 1.2], count_fixed=True))
    gridded, outcomes = features.on_grid(netlist, Network(grid=32)), []
    for episode in (
        gridded.episode,
        features.with_steps(features.on_grid(netlist, Network(grid=32), slots=200, nets=2000).episode, 20),
    ):
        outcomes.append(jax.jit(lambda own: rollout.run(own, rollout.greedy(jax.random.key(0), 0)))(episode))
    assert np.array_equal(outcomes[0].cells[:20], outcomes[1].cells)
    anchored = np.isfinite(netlist.box[:, 0])
    at_first = netlist.weight[anchored] @ (netlist.box[anchored, 2:] - netlist.box[anchored, :2]).sum(axis=1)
    length = wirelength(netlist, from_cells(netlist, gridded, np.asarray(outcomes[0].cells)))
    assert at_first - outcomes[0].rewards.sum() * gridded.pitch.mean() == pytest.approx(length, rel=1e-4)


@pytest.mark.parametrize("kind", ["gated", "paper"])
def test_the_cache_gives_the_logits_of_the_whole_sequence_and_the_token_counts(macros_only, kind):
    network, random = Network(kind=kind, **SMALL), np.random.default_rng(0)
    episode = jax.device_put(features.with_steps(features.on_grid(extract(macros_only), network, grid=24).episode, 12))
    shapes = jax.eval_shape(lambda: sampling.init(network, episode, jax.random.key(0)))
    weights = {"params": jax.tree.map(lambda leaf: random.normal(0, 0.2, leaf.shape).astype(np.float32), shapes)}
    module = DecisionTransformer(network)

    @jax.jit
    def both_ways(token):
        cells, _, seen, _ = rollout.run(episode, rollout.greedy(jax.random.key(0), 0))

        def step(memory, inputs):
            logits, cache = module.apply(weights, *memory, *inputs[:3], method="step")
            return (cache, module.apply(weights, inputs[3], 24, method="action")), logits

        memory = transformer.empty_cache(network, 24), module.apply(weights, token, method="circuit")
        stepwise = jax.lax.scan(step, memory, (seen, episode.steps, np.arange(12), cells))[1]
        return module.apply(weights, token, seen, episode.steps, cells), stepwise

    whole, stepwise = both_ways(np.ones(32, np.float32))
    np.testing.assert_allclose(stepwise, whole, atol=1e-3, rtol=1e-4)
    assert abs(both_ways(-np.ones(32, np.float32))[0] - whole)[0].max() > 1e-5


def test_link_scores_by_hand():
    assert link_scores(np.array([3.0, 1]), np.array([2.0, 0])) == pytest.approx((0.75, (1 + 2 / 3) / 2))


@pytest.mark.parametrize("part", ["token", "default", "paper", "finetuning"])
def test_each_step_is_the_same_on_four_devices_and_lowers_for_tpu(shards, macros_only, part):
    settings = override(placement.PRESETS.get(part, placement.PRESETS["default"]), {"network": SMALL, "episodes": 3})
    model, network = trained.load()
    if part == "token":
        objective = TokenObjective(shards, TokenSettings.within(settings))
    elif part == "finetuning":
        tuning = override(placement.FINETUNING_PRESETS["default"], {"buffer": 8})
        objective = FinetuningObjective(extract(macros_only), tuning, model, replace(network, **SMALL), True)
    else:
        objective = PolicyObjective(shards, settings)
        objective.token_weights = model.weights["token"]
    check_step(objective)


def test_train_finetune_and_solve(tpuml, shards, chip, tmp_path):
    run, tuned, aux = tmp_path / "run", tmp_path / "tuned", tmp_path / "chip.aux"
    placement.write(chip, aux)
    flags = [
        "--steps",
        60,
        "--learning-rate",
        0.01,
        *(word for key, value in SMALL.items() for word in (f"--network.{key}", value)),
    ]
    assert "--part token" in tpuml("place", "train", shards.folder, "--out", run, "--part", "policy", *flags, status=2)
    for part in ("token", "policy"):
        tpuml("place", "train", shards.folder, "--out", run, "--part", part, *flags)
    for folder, last in ((run / "token", "test_auc"), (run, "spanning_tree")):
        lines = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
        assert np.mean([line["loss"] for line in lines[-6:]]) < np.mean([line["loss"] for line in lines[:6]])
        assert last in lines[-1]
    results = [
        tpuml("place", "finetune", aux, "--out", tuned, "--model", run, "--rollouts", n, "--json")[0] for n in (16, 40)
    ]
    assert [result["rollouts"] for result in results] == [16, 40]
    [best] = tpuml("place", "score", aux, tuned / "best.pl", "--macros-only", "--json")
    assert best["macro_hpwl"] == results[1]["macro_hpwl"] <= results[0]["macro_hpwl"]
    assert tpuml("place", "solve", aux, "--macros-only", "--model", tuned, "--no-refine", "--json")[0]["legal"]


def test_demonstrations_are_stored_as_positions(macros_only, tmp_path):
    netlist, done = extract(macros_only), placement.solve(macros_only, policy="greedy", samples=1, refine=False)
    placement.write(done, tmp_path / "mine.pl")
    np.savez(tmp_path / "actions.npz", actions=[[84 * 2 + 3, 0]])
    given = [tmp_path / "mine.pl", tmp_path / "actions.npz"]
    data = Shards(placement.prepare([macros_only], tmp_path / "s", episodes=2, expert="greedy", demonstrations=given))
    _, _, finished, acted = (data.read(data.train[0], record)["corner"] for record in range(1, 5))
    assert np.array_equal(finished, done.position[macros_only.macro])
    assert acted[ordering.paper_order(netlist)[0]] == pytest.approx(netlist.canvas / 84 * [2, 3])
    assert np.isnan(acted[:, 0]).sum() == 18


def test_the_papers_nodes_and_canvas_of_adaptec1(data, tmp_path, write):
    for path in (data / "placement/ispd2005_no_nets/adaptec1").iterdir():
        (tmp_path / path.name).symlink_to(path)
    write("adaptec1.nets", "NetDegree : 2\no0\no1\n")
    design = ispd2005.as_in_paper(tmp_path / "adaptec1.aux")
    assert (design.macro.sum(), design.anchors.sum(), design.core.tolist()) == (63, 480, [459, 459, 10459, 10459])
