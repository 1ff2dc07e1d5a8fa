"""A function under its tuned config, and the file that keeps that."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import jax
import msgspec

from tpuml.core.errors import InputError, option
from tpuml.core.io import files, outputs
from tpuml.core.results import Result
from tpuml.core.runtime.clock import Stopwatch
from tpuml.core.store import headers
from tpuml.ranking.programs import advice, forms, options, rewriting, verdict
from tpuml.ranking.programs.calls import Call
from tpuml.ranking.programs.timing import Timer
from tpuml.ranking.programs.tracing import Traced
from tpuml.ranking.programs.variants import Variant, Varied
from tpuml.ranking.settings import CONFIG, CONFIG_VERSION, TASK


@dataclass(frozen=True, kw_only=True)
class Config(Variant):
    """A variant, and what it was tuned for. The defaults are those of format version 1."""

    device: str
    shapes: dict[str, list[int]]
    """Of the program's inputs and products."""
    speedup: float
    """Over the plain function, measured afresh; 1 if that is kept."""
    unmoved_speedup: float = 1.0
    """The same for inputs that have not been laid out."""
    outline: str | None = None
    jax: str | None = None
    """The digest by which the program is known again, and the release of JAX that traced it."""
    defaults: dict[str, Any] = field(default_factory=dict)
    """The plain function's values of the user's choices."""


@dataclass(frozen=True, eq=False, repr=False)
class Tuned(Result):
    """Call it like the function under `jit`. A notebook shows the search's measurements."""

    config: Config
    call: Callable[..., Any]
    trials: Sequence[tuple[Variant, float]] = ()
    """Each config that the search measured, in order, with its time over the default's."""
    interrupted: bool = False
    """Whether a signal ended the search."""
    report: Sequence[str] = ()
    """What was chosen and what it gave, which configs were dropped and why, and what the user could do."""

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self.call(*arguments, **keywords)

    @property
    def speedup(self) -> float:
        """Over the default; 1 if that is kept."""
        return self.config.speedup

    @property
    def measurements(self) -> int:
        """How many configs the search timed."""
        return len(self.trials)

    def _headline(self) -> dict[str, Any]:
        return {"speedup": self.speedup, "measurements": self.measurements}

    def _picture(self) -> Any:
        from tpuml.ranking.plotting import plot_timings

        title = f"{self.speedup:.3g} times as fast" if self.speedup > 1 else "the default is kept"
        return plot_timings([ratio for _, ratio in self.trials], 1 / self.speedup, title)

    def save(self, path: files.PathLike) -> None:
        """Write the config, for `apply`.

        Args:
            path: A `.json` file.
        """
        for name, value in (*self.config.defaults.items(), *self.config.choices.items()):
            if not _is_plain(value):
                raise InputError(
                    f"{path}: cannot hold {value!r}, the value of {name!r}; let {option('choices')} list names or "
                    "numbers, and look the value up in the function"
                )
        content = {"task": TASK, **msgspec.to_builtins(self.config)}
        outputs.write(path, CONFIG, headers.dump("config", CONFIG_VERSION, content, indent=1))


def function_of(call: Call, config: Config, varied: Varied | None = None) -> Callable[..., Any]:
    """`varied` is the config's, if that has been compiled."""
    if config.speedup == 1:
        return call.plain
    varied = varied or Varied(call, config.without(()))
    if config.moved_inputs and config.unmoved_speedup > 1:
        varied.unmoved = Varied(call, config.without(config.moved_inputs))
    return varied


def apply(
    config: files.PathLike, function: Callable[..., Any], *arguments: Any, kwargs: Mapping[str, Any] | None = None
) -> Tuned:
    """A function under the config that was tuned for it.

    Nothing is measured, unless the config is from another kind of device or another release of JAX or of its format,
    or an array that it lays out is now NumPy's. It is then timed, and the plain function is kept unless it is faster.

    Args:
        config: The file that `Tuned.save` wrote.
        function: The function that was tuned.
        arguments: Examples of its arguments, of the shapes that it was tuned for.
        kwargs: The same for its keyword arguments.
    """
    watch = Stopwatch()
    saved = _read(config)
    call = Call(function, arguments, kwargs, lambda _: saved.defaults)
    if saved.speedup == 1 and (call.obstacle or not saved.shapes):
        return Tuned(saved, call.plain).timed(watch)
    traced = Traced(call)
    is_same_jax = saved.jax == jax.__version__
    shapes = traced.shapes
    if any(shapes.get(site) != saved.shapes.get(site, ()) for site in {*saved.shapes, *saved.layouts}) or (
        is_same_jax and saved.outline != traced.outline()
    ):
        raise InputError(f"{config}: was tuned for another function, or other shapes; tune this one")
    _check_entries(config, saved, traced)
    on_host = [("layouts", f"input {index}") for index in advice.on_host(call) if f"input {index}" in saved.layouts]
    if saved.speedup == 1 or (is_same_jax and saved.device == traced.device and not on_host):
        return Tuned(saved, function_of(call, saved)).timed(watch)
    known = {name: value for name, value in saved.options.items() if options.is_known(name, value)}
    variant = replace(saved.without(on_host), options=known)
    timer = Timer(call, 0)
    found = verdict.reached(timer, [variant], lambda: True)
    if found.speedup == 1:
        warnings.warn(f"{config}: is no faster here, so the plain function runs; tune again", stacklevel=2)
    checked = config_of(traced, found)
    return Tuned(checked, function_of(call, checked, timer.varied(found.variant))).timed(watch)


def config_of(traced: Traced, found: verdict.Verdict) -> Config:
    return Config(
        **vars(found.variant),
        device=traced.device,
        shapes=traced.shapes,
        speedup=found.speedup,
        unmoved_speedup=found.unmoved_speedup,
        outline=traced.outline(),
        jax=jax.__version__,
        defaults=traced.call.defaults,
    )


def _read(path: files.PathLike) -> Config:
    header = headers.load(files.read_text(path), Path(path), "config", CONFIG_VERSION, TASK)
    if "best" in header:
        raise InputError(f"{path}: is the best of a table of measurements, and of no function; tune this one")
    try:
        saved = msgspec.convert(header, Config)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: is damaged ({error}); tune again") from None
    choices, defaults = (
        {name: _hashable(value) for name, value in own.items()} for own in (saved.choices, saved.defaults)
    )
    return replace(saved, choices=choices, defaults=defaults)


def _check_entries(path: files.PathLike, saved: Config, traced: Traced) -> None:
    """Some of XLA's options write files or loosen arithmetic, so a config may hold only those that `tune` offers."""
    products = rewriting.products(traced.call.jaxpr)
    wrong = [site for site, own in saved.layouts.items() if own not in traced.offers.get(site, ())]
    wrong += [
        site for site, own in saved.forms.items() if site not in products or own not in forms.offered(products[site])
    ]
    wrong += [name for name, own in saved.options.items() if not options.is_listed(name, own)]
    wrong += [name for name in saved.choices if name not in saved.defaults]
    if wrong:
        raise InputError(f"{path}: sets {wrong[0]} to a value that it cannot have; tune again")


def _is_plain(value: Any) -> bool:
    return all(map(_is_plain, value)) if type(value) is tuple else type(value) in (bool, int, float, str, type(None))


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
