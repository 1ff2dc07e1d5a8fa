"""`tpuml rank`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tpuml import ranking
from tpuml.cli import flags, output
from tpuml.cli.flags import Display, Inline, Positional, Repeated
from tpuml.core import files
from tpuml.core.clock import Stopwatch, start_up
from tpuml.core.errors import located
from tpuml.ranking.settings import TASK


def generate(
    out: Path, family: str = "layout", size: int | None = None, count: int = 1, seed: int = 0, json: flags.Json = False
) -> None:
    """Write synthetic layout graphs, labelled by a toy cost model.

    Args:
        out: The folder to write to.
        family: Only layout.
        size: About how many nodes.
        count: How many graphs.
        seed: Seed of the generator.
    """
    flags.write_generated(ranking, ".npz", out, family, json, size=size, count=count, seed=seed)


def prepare(
    inputs: Positional[list[Path]],
    out: Path,
    valid: Sequence[Path] = (),
    collection: str | None = None,
    hold_out: int = 0,
    seed: int = 0,
    json: flags.Json = False,
) -> None:
    """Turn labelled graphs into shards for training.

    Args:
        inputs: TpuGraphs layout files, or folders. A folder's `valid/` is for validation.
        out: The folder of shards.
        valid: Files or folders for validation.
        collection: Such as layout:xla:random. By default it follows from the path.
        hold_out: Distinct configs of each graph that go to OUT/held_out/STEM.npz, and not into the shards.
        seed: Seed of that choice.
    """
    flags.write_shards(ranking, inputs, out, json, valid=valid, collection=collection, hold_out=hold_out, seed=seed)


def predict(
    graphs: Positional[list[Path]],
    out: Path,
    display: Inline[Display],
    model: Repeated[tuple[Path, ...]] = (),
    collection: str | None = None,
    seed: int = 0,
) -> None:
    """Order each graph's configs, fastest first, as Kaggle's CSV.

    Args:
        graphs: TpuGraphs layout files, or folders.
        out: The CSV file to write.
        model: A run or a model file. Repeat it to average several.
        collection: For the rows' ids. By default it follows from the path, or else from the model.
        seed: Seed of how configs are dealt into chunks.
    """
    from tpuml.ranking.formats import SUFFIXES, submission

    display.check()
    paths, rows, shown = files.find(graphs, SUFFIXES), [], _Shown(display)
    files.refuse_overwriting([out, display.plot], [*paths, *model])
    for path in paths:
        watch = Stopwatch()
        graph = ranking.read(path, collection)
        with start_up():
            predictor = ranking.predict
        result = predictor(graph, *model, seed=seed)
        rows.append(submission.row(result))
        output.report(path, {"configs": len(result.order), "fastest": int(result.order[0])}, watch, display.json)
        shown.add(result)
    files.write_text(out, submission.rows_to_csv(rows))
    shown.draw()


def score(
    graphs: Positional[list[Path]], ranking: Path, display: Inline[Display], collection: str | None = None
) -> int:
    """Compare anyone's ranking with the measured runtimes. Exits with 1 if a row is not an order of all configs.

    Args:
        graphs: Labelled TpuGraphs layout files, or folders.
        ranking: The CSV file.
        collection: Which rows to take. By default it follows from the path.
    """
    from tpuml.ranking import formats, scoring

    display.check()
    paths, legal, shown, watch = files.find(graphs, formats.SUFFIXES), True, _Shown(display), Stopwatch()

    def labelled(path: Path) -> Any:
        with located(path):
            scoring.runtimes(graph := formats.read(path, collection))
        return graph

    for path, result in zip(paths, formats.read_rankings(map(labelled, paths), ranking), strict=True):
        verdict = scoring.score(result)
        figures = {"kendall_tau": verdict.kendall_tau, "slowdown": verdict.slowdown, "legal": verdict.legal}
        output.report(path, {**figures, "faults": verdict.faults}, watch, display.json)
        shown.add(result)
        legal, watch = legal and verdict.legal, Stopwatch()
    shown.draw()
    return 0 if legal else output.ILLEGAL


class _Shown:
    """The rankings that the plot has room for. The others are not kept in memory."""

    def __init__(self, display: Display) -> None:
        self._path = display.plot
        self._rankings: list[Any] = []

    def add(self, result: Any) -> None:
        if self._path:
            from tpuml.ranking.plotting import MOST_PANELS

            self._rankings = [*self._rankings, result][:MOST_PANELS]

    def draw(self) -> None:
        if self._path:
            ranking.plot(self._rankings, self._path)


def main(arguments: Sequence[str]) -> int | None:
    train = flags.train_command(ranking, TASK)
    commands = {"generate": generate, "prepare": prepare, "train": train, "predict": predict, "score": score}
    return flags.dispatch(TASK, commands, arguments)
