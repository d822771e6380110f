"""Logs for TensorBoard. The optional tensorboardX writes them, and this file hands it arrays."""

import functools
import os
from collections.abc import Callable
from typing import Any, Self

from minidl import engine
from minidl.core.features.nested import map_leaves
from minidl.engine import Node, Tensor
from minidl.nn.module import Module

__all__ = ["SummaryWriter"]


class SummaryWriter:
    """Write what `tensorboard --logdir runs` shows. It needs `pip install tensorboardX`.

    `add_scalar`, `add_image`, `add_histogram` and the rest are tensorboardX's, and take tensors.
    """

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str = "",
    ) -> None:
        try:
            import tensorboardX
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(
                "SummaryWriter needs tensorboardX: pip install tensorboardX tensorboard. In a "
                "notebook, md.viz.monitor() draws curves without them."
            ) from error
        self._writer = tensorboardX.SummaryWriter(
            log_dir and os.fspath(log_dir), comment, purge_step, max_queue, flush_secs,
            filename_suffix,
        )  # fmt: skip
        self.log_dir: str = self._writer.logdir

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("add_"):
            raise AttributeError(f"SummaryWriter has no attribute {name!r}.")
        return _taking_tensors(getattr(self._writer, name))

    def add_hparams(
        self,
        hparam_dict: dict[str, Any],
        metric_dict: dict[str, Any],
        *,
        run_name: str | None = None,
        global_step: int | None = None,
    ) -> None:
        """Log a run's settings beside its results."""
        _taking_tensors(self._writer.add_hparams)(hparam_dict, metric_dict, run_name, global_step)

    def add_graph(self, model: Module, input_to_model: Any) -> None:
        """Log the ops of one call of the model, grouped by layer. The model stays as it was."""
        from tensorboardX.proto import event_pb2, graph_pb2

        inputs = input_to_model if isinstance(input_to_model, tuple | list) else [input_to_model]
        with engine.leaving_no_trace(), engine.taping(symbolic=False) as tape:
            model(*inputs)
        title, graph = type(model).__name__, graph_pb2.GraphDef(versions={"producer": 22})
        paths = {id(x): path for path, x in Module.named_modules(model, prefix=title)}
        names = {x.node: path for path, x in Module.named_parameters(model, prefix=title)}
        names |= {x.node: f"input_{n}" for n, x in enumerate(inputs) if isinstance(x, Tensor)}
        for node in names:
            names[node] = names[node].replace(".", "/")  # TensorBoard folds names at each slash
            graph.node.add(name=names[node], op="tensor")
        for number, node in enumerate(tape.nodes):
            layer = paths.get(id(node.layer and node.layer.module), title)
            names[node] = f"{layer}.{node.op.name}_{number}".replace(".", "/")
            sources = [names[x] for x in node.inputs if isinstance(x, Node) and x in names]
            graph.node.add(name=names[node], op=node.op.name, input=sources)
        event = event_pb2.Event(graph_def=graph.SerializeToString())
        self._writer._get_file_writer().add_event(event)

    def get_logdir(self) -> str:
        """The folder that it writes to."""
        return self.log_dir

    def flush(self) -> None:
        """Write out what is waiting."""
        self._writer.flush()

    def close(self) -> None:
        """Write out what is waiting, and close the files."""
        self._writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _taking_tensors(method: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(method)
    def with_arrays(*args: Any, **keywords: Any) -> None:
        args, keywords = map_leaves(_plain, (args, keywords))
        method(*args, **keywords)

    return with_arrays


def _plain(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    return value.detach().numpy().copy() if value.ndim else value.detach().item()
