"""Suggestions for people to read: a terminal's summary, an HTML page, and the paper's pictures."""

from romo_fast.report.page import write_report

__all__ = ["write_report"]
