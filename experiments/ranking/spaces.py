"""Searching twelve GPU kernels' spaces from their measurements: `ours`, `optuna` or `kernel-tuner`."""

import contextlib
import json
import random
import sys
import time
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from experiments import tables
from experiments.data import OUT, data
from tpuml import ranking
from tpuml.ranking.formats import measured
from tpuml.ranking.minimising import replayed

KERNELS = ("convolution", "dedispersion")
DEVICES = ("A100", "A4000", "A6000", "MI250X", "W6600", "W7800")
COUNTS = (12, 25, 50)
SEEDS = range(100, 110)
STRATEGIES = (
    "bayes_opt",
    "genetic_algorithm",
    "pso",
    "dual_annealing",
    "simulated_annealing",
    "diff_evo",
    "greedy_ils",
    "mls",
)

Method = Callable[[Path, int], list[float]]
"""From a table and a seed: the runtimes of the distinct configs that it measured, in order."""


def path(kernel: str, device: str) -> Path:
    return data("ranking/measured", kernel, f"{device}.csv")


table = cache(measured.read)
replay = cache(lambda source: replayed(table(source)))


def ours(source: Path, seed: int, policy: Any = "learned", with_prior: bool = False) -> list[float]:
    prior = [path(source.parent.name, device) for device in DEVICES if with_prior and device != source.stem]
    found = ranking.minimise(*replay(source), budget=max(COUNTS), prior=prior, policy=policy, seed=seed)
    return [runtime for _, runtime in found.trials]


def by_optuna(source: Path, seed: int, ordered: bool, multivariate: bool) -> list[float]:
    """What it asks for is snapped to the nearest valid config. Asking for one again is free."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    own = table(source)
    rows = np.transpose([np.unique(column, return_inverse=True)[1] for column in own.columns.values()])
    tops = rows.max(axis=0)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, multivariate=multivariate))
    seen: dict[int, float] = {}
    for _ in range(4 * max(COUNTS)):
        trial = study.ask()
        asked = [
            trial.suggest_int(name, 0, top) if ordered else trial.suggest_categorical(name, range(top + 1))
            for name, top in zip(own.columns, tops.tolist(), strict=True)
        ]
        nearest = int((abs(rows - asked) / tops).sum(axis=1).argmin())
        seen[nearest] = own.runtime[nearest]
        study.tell(trial, min(seen[nearest], 1e9))
        if len(seen) == max(COUNTS):
            break
    return list(seen.values())


@cache
def as_cache(source: Path) -> Path:
    own = table(source)
    entries = {
        ",".join(map(str, config.values())): {
            **config,
            "time": runtime if np.isfinite(runtime) else "RuntimeFailedConfig",
            **dict.fromkeys(("compile_time", "verification_time", "benchmark_time"), 0),
        }
        for config, runtime in zip(replay(source)[1], own.runtime.tolist(), strict=True)
    }
    header = {"device_name": source.stem, "kernel_name": "kernel", "problem_size": [1], "objective": "time"}
    values = {name: sorted(set(column)) for name, column in own.columns.items()}
    (written := OUT / "spaces" / f"{source.parent.name}-{source.stem}.json").parent.mkdir(parents=True, exist_ok=True)
    written.write_text(
        json.dumps({**header, "tune_params_keys": list(values), "tune_params": values, "cache": entries})
    )
    return written


def by_kernel_tuner(source: Path, seed: int, strategy: str) -> list[float]:
    """In its own mode of simulation."""
    import kernel_tuner
    from constraint import FunctionConstraint

    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    own = table(source)
    valid = set(zip(*own.columns.values(), strict=True))
    with contextlib.redirect_stdout(None):
        results, _ = kernel_tuner.tune_kernel(
            "kernel",
            "__global__ void kernel() {}",
            [1],
            [],
            {name: sorted(set(column)) for name, column in own.columns.items()},
            restrictions=[FunctionConstraint(lambda *values: values in valid)],
            cache=str(as_cache(source)),
            simulation_mode=True,
            strategy=strategy,
            strategy_options={"max_fevals": max(COUNTS)},
            quiet=True,
        )
    configs = dict.fromkeys(tuple(result[name] for name in own.columns) for result in results)
    return [replay(source)[0](dict(zip(own.columns, config, strict=True))) for config in configs if config in valid]


def row(name: str, method: Method, seeds: range = SEEDS) -> None:
    began = time.process_time()
    excess = np.zeros((len(KERNELS), len(DEVICES), len(seeds), len(COUNTS)))
    for kernel, device, seed in np.ndindex(excess.shape[:3]):
        runtimes = method(source := path(KERNELS[kernel], DEVICES[device]), seeds[seed])
        excess[kernel, device, seed] = np.log([min(runtimes[:count]) / table(source).runtime.min() for count in COUNTS])
    last = excess[..., -1].mean(axis=2)
    figures = np.exp([*excess.mean(axis=(0, 1, 2)), *last.mean(axis=1), last.max()])
    tables.row(name, *figures, f"{(time.process_time() - began) / excess[..., 0].size:.2f}", digits=3)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tables.header("found over best, after", *map(str, COUNTS), *KERNELS, "worst space", "CPU-s a search")
    if sys.argv[1] == "ours":
        row("tpuml", ours)
        row("tpuml, with the five other devices as prior", partial(ours, with_prior=True), SEEDS[:1])
        row("random", partial(ours, policy="random"))
    elif sys.argv[1] == "optuna":
        for ordered, multivariate in np.ndindex(2, 2):
            name = f"Optuna's TPE, {'ordered' if ordered else 'categorical'}{', multivariate' * multivariate}"
            row(name, partial(by_optuna, ordered=bool(ordered), multivariate=bool(multivariate)), SEEDS[:5])
    else:
        for strategy in sys.argv[2:] or STRATEGIES:
            row(f"Kernel Tuner's {strategy}", partial(by_kernel_tuner, strategy=strategy), SEEDS[:5])
