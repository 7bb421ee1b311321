"""The paper's four tasks, and a comparison of methods on them or on a task of your own."""

from romo_fast.tasks.comparison import TASKS, compare, summarize
from romo_fast.tasks.task import Task, starts_by_bin, starts_by_bottom, starts_by_threshold

__all__ = [
    "TASKS",
    "Task",
    "compare",
    "starts_by_bin",
    "starts_by_bottom",
    "starts_by_threshold",
    "summarize",
]
