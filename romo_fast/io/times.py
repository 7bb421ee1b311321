"""Recognise a column of dates or times, and put its rows in order."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from romo_fast.io.cells import strip, without_missing_marks

_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d"
    r"|\d\d?[-/. ]+[a-z]{3,9}[-/., ]+\d{2,4}|[a-z]{3,9}\.? \d\d?,? \d{4}"
)
_CLOCK = (
    r"(?P<hour>[01]?\d|2[0-4])[:.](?P<minute>[0-5]\d)([:.](?P<second>[0-5]\d([.,]\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(z|utc|(?P<zone_hour>[-+]\d\d):?(?P<zone_minute>\d\d)?)?"
)
# Arrow wants every group named or non-capturing.
_CLOCK = _CLOCK.replace("(", "(?:").replace("(?:?P", "(?P")
_PATTERNS = (f"^(?P<date>){_CLOCK}$", f"^(?P<date>{_DATE})(?:[t, ]+{_CLOCK})?$")
_DATE_FORMATS = [
    order.replace("Y", year)
    for year in "Yy"
    for order in (
        "%d %m %Y",
        "%m %d %Y",
        "%Y %m %d",
        "%d %b %Y",
        "%d %B %Y",
        "%b %d %Y",
        "%B %d %Y",
    )
]


def as_times(series: pd.Series) -> np.ndarray | None:
    """The column as datetime64, with NaT where it is missing; None if it holds no times.

    A time of day falls on 1970-01-01. Where day and month could be swapped, the reading that makes
    the smaller steps between dates wins, so use the result for order only.
    """
    if pd.api.types.is_datetime64_any_dtype(series):
        return pd.to_datetime(series, utc=True).dt.tz_localize(None).to_numpy()
    if pd.api.types.is_numeric_dtype(series):
        return _serial_dates(series)
    return None if _parse(series.dropna().head(1000)) is None else _parse(series)


def _serial_dates(series: pd.Series) -> np.ndarray | None:
    """A spreadsheet's day numbers, from 1954 to 2091, in a column that is called a date."""
    named = "date" in re.split("[^a-z]", str(series.name).lower())
    if not (named and series.dropna().between(20_000, 70_000).all() and series.notna().any()):
        return None
    return pd.to_datetime(series.astype(float), unit="D", origin="1899-12-30").to_numpy()


def _parse(series: pd.Series) -> np.ndarray | None:
    text = without_missing_marks(strip(pa.chunked_array(pa.array(series.astype("str")))))
    if pc.all(pc.match_substring_regex(text, r"^(\d:\d\d|\d+\.\d+)$"), min_count=0).as_py():
        return None  # Ratios such as 1:10, or numbers.
    for pattern in _PATTERNS:
        found = pc.extract_regex(pc.ascii_lower(text), pattern)
        if found.null_count == text.null_count:
            break
    else:
        return None

    def part(name: str) -> np.ndarray:
        digits = strip(pc.replace_substring(pc.struct_field(found, name), ",", "."))
        return digits.cast(pa.float64()).fill_null(0).to_numpy()

    hour, zone_hour = part("hour"), part("zone_hour")
    half = pc.struct_field(found, "half").to_pandas()
    hour = np.where(half.isin(["am", "pm"]), hour % 12 + 12 * (half == "pm"), hour)
    minute = part("minute") - np.copysign(part("zone_minute"), zone_hour)
    seconds = 3600 * (hour - zone_hour) + 60 * minute + part("second")
    codes, dates = pd.factorize(pc.struct_field(found, "date").to_pandas())
    if (days := _days(dates)) is None:
        return None
    days = np.append(days, np.datetime64("NaT", "us"))[codes]
    return days + np.round(1e6 * seconds).astype("timedelta64[us]")


def _days(dates: pd.Index) -> np.ndarray | None:
    if dates[0] == "":
        return np.zeros(1, "datetime64[us]")
    words = dates.str.replace(r"[-/., ]+", " ", regex=True)
    readings = [pd.to_datetime(words, format=form, errors="coerce") for form in _DATE_FORMATS]
    complete = [days.to_numpy() for days in readings if not days.hasnans]
    return min(complete, key=lambda days: np.abs(np.diff(days)).astype(float).sum(), default=None)
