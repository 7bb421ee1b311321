"""`--report`, which `improve` and `propose` share."""

from pathlib import Path
from typing import Annotated

from romo_fast.cli.options import text
from romo_fast.cli.shared import check_output

Report = Annotated[Path | None, text("FILE", "Also write an HTML page.")]


def check_report(report: Path, *others: Path | None) -> None:
    """Before any long work."""
    check_output(report, *others)
    if report.suffix.lower() not in (".html", ".htm") and report.exists():
        raise ValueError(f"The report would overwrite {report}. End its name in .html.")
