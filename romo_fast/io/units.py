"""Take off a unit or a currency that is typed beside every number of a column."""

import re
import warnings
from collections import Counter
from collections.abc import Hashable

import pyarrow as pa
import pyarrow.compute as pc

from romo_fast.io.labels import has_few_levels
from romo_fast.io.numerals import SPACES

_SAMPLE_CELLS = 200  # enough to see which unit most cells have

_AMOUNT = rf"[-+−]?[.,]?\d+(?:[.,]\d+|[{SPACES}]\d{{3}})*(?:[eE][-+]?\d+)?"
_CURRENCY = r"[A-Z]{0,2}[$€£¥￥₹₩₽₺₪฿]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|Rs\.?"
_QUANTITY = re.compile(
    rf"[-+−]?(?P<before>{_CURRENCY})\s?{_AMOUNT}"
    rf"|(?P<amount>{_AMOUNT})(?P<gap>\s?)"
    r"(?P<after>(?:1?/)?[^-–+\d\s.,:;_/(]\S{0,11}(?: [^\d\s]{1,8})?)"
)
# Any word after `2.5` or `2 ` is a unit. Straight after a whole number only these are: 3a is not.
_KNOWN = re.compile(
    r"([kMGTmµμunc]?(g|m|s|[lLMVWNJ]|Wh|Ah|Hz|Pa|bar|mol)|[kKMGT]i?B|[mµμu]A|[hKCF]|hrs?|min|sec"
    rf"|days?|rpm|psi|atm|pp[mb]|eq|equiv|lbs?|ft|in|deg\w?|\w*%|[‰°º℃℉Ω]\w?|{_CURRENCY})[23²³]?(/.+)?"
)
_DATE_WORD = re.compile(r"(?i)(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)|[ap]\.?m\b|[年月]")


def without_unit(text: pa.ChunkedArray, name: Hashable) -> tuple[pa.ChunkedArray, str | None]:
    """The cells without the unit that most of them have, and that unit; or the cells and None.

    Raises ValueError if amounts, rather than a few choices, come in several units.
    """
    sample = text.drop_null()[:_SAMPLE_CELLS].to_pylist()
    units = Counter(filter(None, map(_unit, sample)))
    if 2 * units.total() < len(sample) or not units:
        return text, None
    unit, count = units.most_common(1)[0]
    sign = re.sub(r"[$()*+.?\[\\\]^{|}]", r"\\\g<0>", unit)
    bare = pc.replace_substring_regex(text, rf"^([-+−]?){sign}[ \xa0]?|{sign}$", r"\1")
    bare = pc.utf8_trim_whitespace(bare)
    unmarked = pc.and_(pc.equal(bare, text), pc.not_equal(text, "0"))
    odd = pc.invert(pc.match_substring_regex(bare, f"^{_AMOUNT}$"))
    if unit == "%":  # 0.45 may be 45%.
        odd = pc.or_(odd, unmarked)
    if not pc.any(odd).as_py():
        if pc.any(unmarked).as_py():
            example = text.filter(unmarked)[0].as_py()
            warnings.warn(f"In column {name!r}, took {example!r} to be in {unit}.", stacklevel=2)
        return bare, unit
    if has_few_levels(text) or not (_KNOWN.fullmatch(unit) or count > 0.9 * len(sample)):
        return text, None
    row = pc.index(odd, True).as_py()
    raise ValueError(
        f"Column {name!r} holds numbers in {unit}, but data row {row + 1} has "
        f"{text[row].as_py()!r}. Use one unit, or name values that mean 'not measured' with the "
        "`missing` option."
    )


def _unit(cell: str) -> str | None:
    if not (match := _QUANTITY.fullmatch(cell)):
        return None
    unit = match["before"] or match["after"]
    if _KNOWN.fullmatch(unit):
        return unit
    set_apart = match["gap"] or re.fullmatch(r"\D?\d+[.,]\d+", match["amount"])
    exponent = re.match(r"[eE][-+]?\d", unit)
    return unit if set_apart and not exponent and not _DATE_WORD.match(unit) else None
