"""Files to DataFrames and back. Importing this package does not import torch."""

from romo_fast.io.cells import stray_numbers
from romo_fast.io.frames import as_table, find_column
from romo_fast.io.reading import read_table
from romo_fast.io.times import as_times
from romo_fast.io.writing import csv_text, output_suffix, write_table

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
