"""Pictures of a search: one HTML page, and its figures for notebooks. Each takes an Optimizer or a journal's path."""

import importlib.util

from cenas_core.extras import missing

if importlib.util.find_spec("plotly") is None:
    raise missing("plotly", "report")

from cenas_core.report.diagnostics import plot_batches, plot_failures
from cenas_core.report.front import plot_front
from cenas_core.report.importance import importances, plot_importance
from cenas_core.report.learning import plot_curves
from cenas_core.report.measurements import plot_constraints, plot_repeats
from cenas_core.report.page import write_report
from cenas_core.report.parallel import plot_parallel
from cenas_core.report.progress import plot_progress
from cenas_core.report.responses import plot_responses
from cenas_core.report.style import escape

__all__ = [
    "escape",
    "importances",
    "plot_batches",
    "plot_constraints",
    "plot_curves",
    "plot_failures",
    "plot_front",
    "plot_importance",
    "plot_parallel",
    "plot_progress",
    "plot_repeats",
    "plot_responses",
    "write_report",
]
