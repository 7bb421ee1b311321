"""Files to DataFrames and back. Importing this package does not import torch."""

from romo_fast.tables.cells import stray_numbers
from romo_fast.tables.frames import as_table, find_column
from romo_fast.tables.reading import read_table
from romo_fast.tables.times import as_times
from romo_fast.tables.writing import csv_text, output_suffix, write_table

__all__ = [
    "as_table",
    "as_times",
    "csv_text",
    "find_column",
    "output_suffix",
    "read_table",
    "stray_numbers",
    "write_table",
]
