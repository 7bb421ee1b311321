"""Recognise a column of dates or times, and put its rows in order."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from romo_fast.io.cells import as_cells, without_missing_marks
from romo_fast.io.labels import FEW_LEVELS
from romo_fast.io.numerals import all_match

_TRIAL_ROWS = 1000  # most columns hold no times, and this many rows show it
_EPOCH = "1970-01-01"
_SERIAL_DAYS = 20_000, 70_000  # a spreadsheet's day numbers from 1954 to 2091
_YEARS = 1500, 2500  # outside of these, three numbers are a part number

# pandas reads the dates, but would also make one of `May`, `1.2.10` or `12`. So a date must have
# a day, a month and a year, and the year must be told by its four digits or by the others' form.
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WHOLE_DATE = (
    r"^(\d{4}\W+\d\d?\W+\d\d?|\d\d?\W+\d\d?\W+\d{4}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d)\W*$"
    rf"|^([a-z]+\W+)?(\d+[a-z]*\W*{_MONTH}\W*|{_MONTH}\W*\d\d?[a-z]*\W+)\d+\W*$"
)
_ISO = r"^\d{4}-\d\d-\d\d([t ]\d|$)|^\d{8}t\d{4}"
_CLOCK = r"\d\d?[:.]\d\d(?:[:.]\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|gmt))?(?: ?[-+][\d:]+)?"
_DATE_AND_CLOCK = rf"^(?P<date>.*?\d\W*?)(?:[t_, ]+(?P<clock>{_CLOCK})(?P<year> \d{{4}})?)?$"


def as_times(series: pd.Series) -> np.ndarray | None:
    """The column as datetime64, with NaT where it is missing; None if it holds no times.

    A time of day falls on 1970-01-01. Where day and month could be swapped, the reading that makes
    the smaller steps between dates wins, so use the result for order only.
    """
    if pd.api.types.is_datetime64_any_dtype(series):
        return pd.to_datetime(series, utc=True).dt.tz_localize(None).to_numpy()
    if pd.api.types.is_numeric_dtype(series):
        return _serial_dates(series)
    text = pc.ascii_lower(without_missing_marks(as_cells(series)))
    trial = text.drop_null()[:_TRIAL_ROWS]
    if not all_match(trial, r"\d\D+\d"):
        return None
    for read in (_iso_times, _dates, _times_of_day):
        if read(trial) is not None and (times := read(text)) is not None:
            return None if read is _times_of_day and _are_ratios(text, series.name) else times
    return None


def _is_called(name: Hashable, *words: str) -> bool:
    return not set(words).isdisjoint(re.split("[^a-z]", str(name).lower()))


def _serial_dates(series: pd.Series) -> np.ndarray | None:
    known = series.dropna() if _is_called(series.name, "date") else series[:0]
    if known.empty or not known.between(*_SERIAL_DAYS).all():
        return None
    return pd.to_datetime(series.astype(float), unit="D", origin="1899-12-30").to_numpy()


def _iso_times(text: pa.ChunkedArray) -> np.ndarray | None:
    if not all_match(text, _ISO):
        return None
    return _to_datetime(pc.ascii_upper(text).to_pandas(), "ISO8601")


def _dates(text: pa.ChunkedArray) -> np.ndarray | None:
    """Dates in any other form, each with or without a time of day."""
    found = pc.extract_regex(pc.replace_substring_regex(text, "[年月日]", " "), _DATE_AND_CLOCK)
    if found.null_count > text.null_count:
        return None
    date, clock, year = (pc.struct_field(found, part) for part in ("date", "clock", "year"))
    codes, dates = pd.factorize(date.to_pandas() + year.to_pandas())
    if not all_match(pa.array(dates), _WHOLE_DATE) or (days := _days(pd.Series(dates))) is None:
        return None
    if (times := _times_of_day(pc.replace_substring_regex(clock, "^$", "0:00"))) is None:
        return None
    return days[codes] + (times - np.datetime64(_EPOCH))


def _days(dates: pd.Series) -> np.ndarray | None:
    """Each is read in the same order, since pandas would swap day and month wherever it must."""
    words = dates.str.replace(r"\W+", " ", regex=True).str.strip()
    first = pd.to_numeric(words.str.extract(r"^(\d+) \d")[0])
    readings = []
    for field in ("year",) if (first > 31).any() else ("day", "month"):
        days = _to_datetime(words, "mixed", dayfirst=field == "day", yearfirst=field == "year")
        if days is not None and (index := pd.DatetimeIndex(days)).year.isin(range(*_YEARS)).all():
            kept_order = first.isna() | (first % 100 == getattr(index, field) % 100)
            readings += [days] if kept_order.all() else []
    return min(readings, key=lambda days: np.abs(np.diff(days)).astype(float).sum(), default=None)


def _times_of_day(text: pa.ChunkedArray) -> np.ndarray | None:
    if not all_match(text, f"^{_CLOCK}$"):
        return None
    text = pc.replace_substring_regex(text, r"^(\d+)\.(\d\d)\.", r"\1:\2:")
    text = pc.replace_substring_regex(text, r"^(\d+)\.", r"\1:")
    codes, clocks = pd.factorize(pc.ascii_upper(pc.replace_substring(text, ",", ".")).to_pandas())
    stamps = pd.Series(f"{_EPOCH} " + clocks).str.replace("01 24:", "02 00:")  # a day's last hour
    times = _to_datetime(stamps, "mixed")
    return None if times is None else np.append(times, np.datetime64("NaT", "us"))[codes]


def _are_ratios(text: pa.ChunkedArray, name: Hashable) -> bool:
    """Whether cells that could be times of day are rather ratios such as 20:10, or numbers."""
    if all_match(text, r"^(\d:\d\d|\d+\.\d+)$") or _is_called(name, "ratio"):
        return True
    like_a_clock = pc.any(pc.match_substring_regex(text, r"(^|\D)0\d|[a-z]")).as_py()
    many = pc.count_distinct(text).as_py() > FEW_LEVELS
    return not (like_a_clock or many or _is_called(name, "time", "timestamp", "clock"))


def _to_datetime(text: pd.Series, form: str, **order: bool) -> np.ndarray | None:
    """In UTC; None unless pandas reads every cell."""
    times = pd.to_datetime(text, format=form, utc=True, errors="coerce", **order)
    if times.isna().sum() > text.isna().sum():
        return None
    return times.dt.tz_localize(None).to_numpy("datetime64[us]")
