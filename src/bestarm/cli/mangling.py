"""What a spreadsheet does to an id that it takes for a number, a date or a formula."""

import re
from decimal import Decimal

from bestarm.tables.numbers import is_number
from bestarm.tables.writer import unescape

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = r"[^\W\d_]{3,9}\.?"
_DATE = re.compile(
    r"\d{1,4}([-/.:] ?\d{1,4}){1,2}( [\d:]+)?( ?[ap]m)?|"
    rf"\d{{1,2}}[-/. ]*{_MONTH}([-/. ]+\d+)?|{_MONTH}[-/. ]*\d{{1,4}}",
    re.IGNORECASE,
)
# A date shown as a number of days since 1900.
_DAY_NUMBER = re.compile(r"[1-9]\d{4}")
_SPREADSHEET_DIGITS = 15


def _same_number(original: str, found: str) -> bool:
    try:
        exact, shown = (Decimal(text.replace(",", ".")) for text in (original, found))
        # A cell in the general format shows 11 characters, and rounds what does not fit.
        is_rounded = "e" in found.lower() or ("." in found and len(found) >= 11)
        digits = len(shown.as_tuple().digits) if is_rounded else _SPREADSHEET_DIGITS
        return abs(exact - shown) < Decimal(10) ** (exact.adjusted() - digits + 1)
    except ArithmeticError:
        return False


def _date_parts(text: str) -> set[int] | None:
    """The numbers in a text that reads as a date or a time, with the month as a number."""
    if not _DATE.fullmatch(text):
        return None
    words = re.findall(r"[^\W\d_]{3,}", text.lower())
    months = {_MONTHS.index(word[:3]) + 1 for word in words if word[:3] in _MONTHS}
    if words and not months and text[0].isalpha():
        return None
    return months | {int(digits) % 100 for digits in re.findall(r"\d+", text)}


def _same_date(parts: set[int], found: str) -> bool:
    shown, words = _date_parts(found), re.findall(r"[^\W\d_]{3,}", found.lower())
    # A spreadsheet writes 2-Sep or 02/09/2027, never SEPT2 or 2-9.
    if shown is None or len(re.findall(r"[-/. :]", found)) < (1 if words or ":" in found else 2):
        return False
    is_foreign = bool(words) and words[0][:3] not in _MONTHS
    return bool(shown & parts) and len(parts - shown) <= is_foreign


def may_become(original: str, found: str) -> bool:
    """Whether opening a file in a spreadsheet and saving it could turn `original` into `found`."""
    if original.strip() in (found, unescape(found)):
        return True
    if is_number(original) and is_number(found):
        return _same_number(original, found)
    if (parts := _date_parts(original)) is not None:
        return _DAY_NUMBER.fullmatch(found) is not None or _same_date(parts, found)
    if original.startswith(tuple("=+-@")):
        return found.startswith("#")
    if original.lower() in ("true", "false"):
        return found.lower() == original.lower()
    # Saved in a narrower encoding, or opened in the wrong one.
    without_accents = (re.sub(r"[^ -~]|\?", "", text) for text in (original, found))
    return (
        not original.isascii() and bool(re.search(r"[?\ufffdÃÂÎÐ]", found)) and len(set(without_accents)) == 1
    )
