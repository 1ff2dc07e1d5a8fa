"""`tpuml rank`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tpuml import ranking
from tpuml.cli import flags, output, programs
from tpuml.cli.flags import Display, Inline, Positional, Repeated
from tpuml.core.errors import located
from tpuml.core.io import files, outputs
from tpuml.core.runtime.clock import Stopwatch, start_up
from tpuml.core.settings import Share
from tpuml.ranking.settings import TASK


def generate(
    out: Path,
    family: str = "layout",
    size: int | None = None,
    count: int = 1,
    configs: int = 600,
    seed: int = 0,
    json: flags.Json = False,
) -> None:
    """Write synthetic graphs, labelled by a toy cost model.

    Args:
        out: The folder to write to.
        family: layout or tile.
        size: About how many nodes.
        count: How many graphs.
        configs: How many configs each has.
        seed: Seed of the generator.
    """
    flags.write_generated(ranking, ".npz", out, family, json, size=size, count=count, seed=seed, configs=configs)


def download(
    out: Path, url: str | None = None, collection: Repeated[tuple[str, ...]] = (), json: flags.Json = False
) -> None:
    """Fetch TpuGraphs and its evaluation indices, or continue doing so.

    Args:
        out: The folder that gets npz/ and eval_indices/.
        url: A mirror that holds the .tar archives, and the indices in eval_indices/.
        collection: Such as tile:xla. Repeat it for several. By default, all five.
    """
    outputs.check_folder(out)
    watch = Stopwatch()
    ranking.download(out, url, collection, progress=output.show_progress())
    output.report(out, {"graphs": len(files.find([out / "npz"], [".npz"]))}, watch, json)


def prepare(
    inputs: Positional[list[Path]],
    out: flags.Stored,
    share: Inline[Share],
    valid: Sequence[Path] = (),
    collection: str | None = None,
    indices: Path | None = None,
    hold_out: int = 0,
    seed: int = 0,
    json: flags.Json = False,
) -> None:
    """Turn labelled graphs into shards for training.

    Args:
        inputs: TpuGraphs files, or folders. A folder's `valid/` is for validation.
        out: The folder of shards.
        valid: Files or folders for validation.
        collection: Such as layout:xla:random. By default it follows from the path.
        indices: The official evaluation indices, a file or their folder. Validation then uses only those configs.
        hold_out: Distinct configs of each graph that go to OUT/held_out/STEM.npz, and not into the shards.
        seed: Seed of that choice.
    """
    options = {"collection": collection, "indices": indices, "hold_out": hold_out, "seed": seed}
    flags.write_shards(ranking, inputs, out, json, valid=valid, share=share, **options)


def predict(
    graphs: Positional[list[Path]],
    out: flags.Output,
    display: Inline[Display],
    model: Repeated[tuple[str, ...]] = (),
    collection: str | None = None,
    explain: bool = False,
    seed: int = 0,
) -> None:
    """Order each graph's configs, fastest first, as Kaggle's CSV.

    Args:
        graphs: TpuGraphs files, or folders.
        out: The .csv or .tsv file to write, or - for standard output.
        model: A run or a model file. Repeat it to average several; a graph gets those of its own collection, if any.
            By default, the shipped CPU ranker.
        collection: For the rows' ids. By default it follows from the path, or else from the model.
        explain: List the layout choices that set the best config apart from the commonest ones.
        seed: Seed of how configs are dealt into chunks.
    """
    from tpuml.core.store import model_file
    from tpuml.ranking.formats import SUFFIXES, submission

    paths = files.find(graphs, SUFFIXES)
    rows = []
    shown = _Shown(display)
    sources = [*paths, *(path for source in model for path in model_file.paths(source))]
    display.check(sources)
    outputs.check(out, submission.KIND, sources)
    models = [model_file.load(source, TASK) for source in model]
    for path in paths:
        watch = Stopwatch()
        graph = ranking.read(path, collection)
        with start_up():
            predictor = ranking.predict
        result = predictor(graph, models, seed=seed)
        rows.append(submission.row(result))
        figures: dict[str, Any] = {"configs": len(result.order), "fastest": int(result.order[0])}
        if explain:
            figures["choices"] = [
                asdict(c) if display.json else str(c) for c in ranking.explain(result, models, seed=seed)
            ]
        with output.beside(out):
            output.report(path, figures, watch, display.json)
        shown.add(result)
    submission.write_rows(rows, out)
    shown.draw()


def score(
    graphs: Positional[list[Path]],
    ranking: Path,
    display: Inline[Display],
    collection: str | None = None,
    indices: Path | None = None,
) -> int:
    """Compare anyone's ranking with the measured runtimes. Exits with 1 if a row is not an order of the configs.

    Args:
        graphs: Labelled TpuGraphs files, or folders.
        ranking: The CSV file.
        collection: Which rows to take. By default it follows from the path.
        indices: The official evaluation indices, a file or their folder. Kendall's tau is then over those configs.
    """
    from tpuml.ranking import formats, scoring

    paths = files.find(graphs, formats.SUFFIXES)
    legal = True
    shown = _Shown(display)
    display.check([*paths, ranking, indices])
    watch = Stopwatch()

    def labelled(path: Path) -> Any:
        with located(path):
            scoring.runtimes(graph := formats.read(path, collection))
        return graph

    for path, result in zip(paths, formats.read_rankings(map(labelled, paths), ranking), strict=True):
        verdict = scoring.score(result, indices)
        figures = {name: value for name, value in asdict(verdict).items() if value is not None}
        output.report(path, {**figures, "legal": verdict.legal}, watch, display.json)
        shown.add(result)
        legal = legal and verdict.legal
        watch = Stopwatch()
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
    train = flags.train_command(ranking, lambda shards: ranking.presets_for(shards))
    commands = {
        "tune": programs.tune,
        "convert": programs.convert,
        "collect": programs.collect,
        "generate": generate,
        "download": download,
        "prepare": prepare,
        "train": train,
        "predict": predict,
        "score": score,
    }
    return flags.dispatch(TASK, commands, arguments)
