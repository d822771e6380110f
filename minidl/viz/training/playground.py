"""md.viz.playground: watch a small network learn to sort points in the plane.

The browser drives. It asks for a few steps, and asks again only when it has their picture, so
nothing piles up in the kernel, and training ends when the page closes.
"""

import asyncio
import dataclasses
import time
from collections.abc import Callable
from contextlib import suppress
from html import escape
from pathlib import Path
from typing import Any

import ipywidgets
import traitlets

from minidl.core.errors import ArgumentError, did_you_mean
from minidl.core.features.warnings import warn
from minidl.graph.text import number
from minidl.nn.module import Module
from minidl.viz.picture import as_image, on_card
from minidl.viz.stepper import Stepper
from minidl.viz.training.boundary import picture
from minidl.viz.training.experiment import (
    ACTIVATIONS,
    MEASURE_EVERY,
    MOST_DEPTH,
    OPTIMIZERS,
    Experiment,
    Settings,
    own_copy,
)
from minidl.viz.training.points import DATA_SETS
from minidl.viz.widgets.live import LiveWidget, script, style
from minidl.viz.widgets.still import WithStill

LONGEST_TURN = 0.1  # seconds of training, after which a waiting cell gets the kernel
_NETWORK = ("depth", "width", "activation")
_OWN_DATA = "your data"
_CONTROLS: dict[str, tuple[str, list[Any]]] = {
    "data": ("Data", list(DATA_SETS)),
    "depth": ("Hidden layers", list(range(MOST_DEPTH + 1))),
    "width": ("Units in each", [1, 2, 3, 4, 8, 16, 32, 64]),
    "activation": ("Activation", list(ACTIVATIONS)),
    "optimizer": ("Optimizer", list(OPTIMIZERS)),
    "lr": ("Learning rate", [0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 100]),
}


def playground(model: Module | None = None, data: Any = "moons", **settings: Any) -> "Playground":
    """A decision boundary that you can watch as it trains, and step into.

    `model` maps (n, 2) points to raw scores, and a copy of it is trained. `data` is "moons",
    "circles", "xor", "spirals", "blobs", or your own (points, labels). The settings are `depth=2`,
    `width=8` and `activation="tanh"` if there is no model, and `optimizer="Adam"`, `lr=0.01` and
    `seed=0`.
    """
    return Playground(model, {"data": data, **settings})


class _Board(LiveWidget):
    """The controls and the picture."""

    _esm = script(Path(__file__).with_name("playground.js").read_text(encoding="utf-8"))
    _css = style(Path(__file__).with_name("playground.css").read_text(encoding="utf-8"))
    shown: Any = traitlets.Dict().tag(sync=True)

    def __init__(self, obey: Callable[[dict[str, Any]], None]) -> None:
        super().__init__(obey)
        self._loop = None
        with suppress(RuntimeError):  # outside a kernel there is no loop
            self._loop = asyncio.get_running_loop()

    def _received(self, message: dict[str, Any]) -> None:
        # JupyterLab may deliver this on another thread, while a cell runs. The kernel's own event
        # loop only turns between cells, so work that is handed to it cannot race them.
        if self._loop is not None and self._loop.is_running():
            self._loop.call_soon_threadsafe(super()._received, message)
        else:
            super()._received(message)


class Playground(WithStill, ipywidgets.VBox):  # type: ignore[misc]
    """The board, and under it the stepper once that is opened."""

    def __init__(self, model: Module | None, settings: dict[str, Any]) -> None:
        self._first_model = None if model is None else own_copy(model)
        self._experiment = Experiment(self._first_model, self._changed(Settings(), settings))
        self._own_data = None if isinstance(settings["data"], str) else settings["data"]
        self._options = {name: options for name, (_, options) in _CONTROLS.items()}
        self._board = _Board(self._obey)
        self._show()
        super().__init__([self._board])

    @property
    def model(self) -> Module:
        """The model that is being trained."""
        return self._experiment.model

    @property
    def history(self) -> dict[str, list[float]]:
        """The train and held-out losses, and the steps at which they were measured."""
        losses = {name: list(curve.values) for name, curve in self._experiment.losses.items()}
        return {"step": list(self._experiment.losses["train loss"].steps), **losses}

    def train(self, steps: int = 1) -> None:
        if not hasattr(steps, "__index__") or steps < 0:
            raise ArgumentError(f"steps is a whole number, 0 or more, not {steps!r}.")
        for _ in range(steps):
            self._experiment.step()
        self._show()
        for mistake in self._experiment.mistakes:  # the board may not be on screen
            warn(mistake)

    def reset(self) -> None:
        """Go back to the first weights."""
        self._start(self._experiment.settings)
        self._show()

    def set(self, **changes: Any) -> None:
        """Change settings. All but `optimizer` and `lr` start the run again."""
        settings = self._changed(self._experiment.settings, changes)
        if changes.keys() <= {"optimizer", "lr"}:
            self._experiment.retune(settings)
        else:
            self._start(settings)
        if not isinstance(settings.data, str):
            self._own_data = settings.data
        self._show()

    def stepper(self) -> Stepper:
        """The forward and backward pass of the coming step."""
        return Stepper(self._experiment.coming_step())

    def _start(self, settings: Settings) -> None:
        self._experiment = Experiment(self._first_model, settings)
        self._close_stepper()  # it shows a step of the run that is over

    def _changed(self, settings: Settings, changes: dict[str, Any]) -> Settings:
        for name in changes:
            if name not in vars(settings):
                hint = did_you_mean(name, vars(settings))
                raise ArgumentError(f"The playground has no setting {name!r}.{hint}")
            if name in _NETWORK and self._first_model is not None:
                raise ArgumentError(f"{name} describes the built-in network, not your own model.")
        return dataclasses.replace(settings, **changes)

    # Talking to the browser.

    def _obey(self, message: dict[str, Any]) -> None:
        match message["do"]:
            case "train":
                deadline = time.perf_counter() + LONGEST_TURN
                self._experiment.step()
                while self._experiment.steps % MEASURE_EVERY and time.perf_counter() < deadline:
                    self._experiment.step()
                self._show()
            case "step":
                self._experiment.step()
                self._show()
            case "reset":
                self.reset()
            case "set":
                name, value = message["name"], message["value"]
                self.set(**{name: self._own_data if value == _OWN_DATA else value})
            case "open":
                stepper = self.stepper()
                self._close_stepper()
                title = f"Step {self._experiment.steps + 1:,}: forward and backward on one batch"
                self.children = [self._board, ipywidgets.Label(title), stepper]

    def _close_stepper(self) -> None:
        opened, self.children = self.children[1:], [self._board]
        for widget in opened:
            widget.close()

    def _controls(self) -> list[dict[str, Any]]:
        controls = []
        for name, (title, _) in _CONTROLS.items():
            value, options = getattr(self._experiment.settings, name), self._options[name]
            if name == "data" and self._own_data is not None:
                options = [_OWN_DATA, *options]
                value = value if isinstance(value, str) else _OWN_DATA
            elif value not in options:  # a value of your own stays on the menu
                options = sorted([*options, float(value) if name == "lr" else int(value)])
                self._options[name] = options
            if name not in _NETWORK or self._first_model is None:
                chosen = options.index(value)
                controls.append(dict(name=name, title=title, options=options, chosen=chosen))
        return controls

    def _show(self) -> None:
        self._experiment.measure()
        self._picture = picture(self._experiment)
        count = sum(p.numel() for p in Module.parameters(self.model))
        self._board.shown = {
            "controls": self._controls(),
            "picture": self._picture.svg,
            "status": f"step {self._experiment.steps:,} · {count:,} parameters",
            "summary": repr(self),
            "notes": "\n".join(self._experiment.notes),
        }

    def __repr__(self) -> str:
        losses = [
            f"{name} {number(c.values[-1], 4)}" for name, c in self._experiment.losses.items()
        ]
        summary = f"A playground at step {self._experiment.steps:,}: {', '.join(losses)}"
        return "\n".join([summary, *self._experiment.notes])

    def _still(self) -> str:
        notes = "".join(f"<p>{escape(note)}</p>" for note in self._experiment.notes)
        return notes + as_image(on_card(self._picture).svg, repr(self))

    def _live(self) -> tuple[LiveWidget, str]:
        return self._board, "train the network"
