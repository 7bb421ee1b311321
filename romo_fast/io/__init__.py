"""Files to DataFrames and back. Importing this package does not import torch.

`reading` unpacks a file (`archives`) and hands it to `delimited`, `workbooks` or `stored`. The
first two find the table among titles and units (`layout`). `tidying` then names its columns, drops
its `summaries` and has `cells` type each column, with the help of `numerals`, `units` and `labels`.
"""

from romo_fast.io.cells import stray_numbers, why_not_numbers
from romo_fast.io.frames import as_table, find_column, fold, is_ours, without_codes
from romo_fast.io.reading import read_table
from romo_fast.io.times import as_times
from romo_fast.io.writing import csv_text, output_suffix, write_table

__all__ = [
    "as_table",
    "as_times",
    "csv_text",
    "find_column",
    "fold",
    "is_ours",
    "output_suffix",
    "read_table",
    "stray_numbers",
    "why_not_numbers",
    "without_codes",
    "write_table",
]
