"""Showing that a long job is alive. A short one shows nothing, and nor does one whose stderr is not a terminal."""

import time
from contextlib import ExitStack
from typing import Any

DELAY = 1.5
"""Seconds before anything appears."""


class Progress(ExitStack):
    """A line on stderr, or in a notebook cell, that is removed when the `with` block ends."""

    def __init__(self, title: str, *, total: int | None = None, shown: bool = True) -> None:
        super().__init__()
        self._title, self._total, self._shown = title, total, shown
        self._began = time.perf_counter()
        self._display: Any = None

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._began

    def update(self, status: str = "", *, done: int = 0) -> None:
        """Say how the job stands, and how much of its `total` is done. Cheap enough to call at every step."""
        if not self._shown or self.elapsed < DELAY:
            return
        if self._display is None:
            self._display = self._start()
        self._display.update(self._display.task_ids[0], completed=done, description=status, seconds=self.elapsed)

    def _start(self) -> Any:
        from rich import progress
        from rich.console import Console

        console = Console(stderr=True)
        display = progress.Progress(
            progress.TextColumn("{task.fields[title]}", markup=False),
            progress.BarColumn(bar_width=16),
            progress.TextColumn("{task.description}  {task.fields[seconds]:.0f} s", markup=False),
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not (console.is_terminal or console.is_jupyter),
        )
        display.add_task("", total=self._total, title=self._title, seconds=0)
        return self.enter_context(display)
