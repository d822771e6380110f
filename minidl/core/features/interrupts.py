"""Ctrl-C in a notebook: no cell starts with the switches that an interrupted one left set."""

import sys
from typing import Any

from minidl.core.state import close_blocks, state


def close_blocks_after_cells() -> None:
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    if not shell:
        return
    depths: list[int] = []  # a cell can run another, as %%capture does

    def after_cell(result: Any) -> None:
        depth, blocks = depths.pop() if depths else 0, state.open_blocks
        # A cell may enter no_grad by hand, for the cells after it. Nothing else is left on purpose.
        if result is not None and not isinstance(result.error_in_exec, KeyboardInterrupt):
            while depth < len(blocks) and blocks[depth][0].may_outlive_cell:
                depth += 1
        close_blocks(depth)

    shell.events.register("pre_run_cell", lambda info: depths.append(len(state.open_blocks)))
    shell.events.register("post_run_cell", after_cell)
