"""The ways in which other programs spell a column, and the choice of one for a whole file.

A column takes the first spelling in SPELLINGS that reads every one of its values exactly. A
spelling that can mean two things comes just before its two meanings, so either of those is chosen
only on evidence: a column of 01/02/2024 stays text, unless 13/02/2024 is in it too.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from yfs.tables.formats.scalars import all_match, found, from_text, is_text, require
from yfs.tables.formats.values import from_cells

_Rewrites = Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Spelling:
    type: pa.DataType
    pattern: str = ""
    """What every value must match. If empty, the type's own parser is the only judge."""
    rewrites: _Rewrites = ()
    """Regular expressions and their replacements, which lead to the type's own spelling."""
    doubt: str = ""
    """If the spelling is ambiguous: why, and the fix."""

    def read(self, cells: pa.Array, type_: pa.DataType) -> pa.Array:
        """Raises ValueError with the fix."""
        if is_text(type_):
            return from_text(cells, type_)
        texts = self._rewrite(_trim(cells))
        if self.doubt and texts.null_count < len(texts):
            raise ValueError(self.doubt)
        return from_cells(texts, type_)

    def fits(self, cells: pa.Array) -> bool:
        if self.type == pa.string():
            return True
        if self.type == pa.null():
            return not _trim(cells).is_valid().true_count
        texts = _trim(cells)
        try:
            require(not self.pattern or all_match(texts, self.pattern))
            if not self.doubt:
                texts = self._rewrite(texts)
                values = from_text(texts, self.type)
                require(self.type != pa.float64() or _keeps_digits(texts, values))
        except ValueError:
            return False
        return True

    @property
    def inferred_type(self) -> pa.DataType:
        return pa.string() if self.doubt or self.type == pa.null() else self.type

    def _rewrite(self, texts: pa.Array) -> pa.Array:
        for pattern, replacement in self.rewrites:
            texts = pc.replace_substring_regex(texts, pattern, replacement)
        return texts


def _numbers(pattern: str, rewrites: _Rewrites) -> list[Spelling]:
    return [Spelling(type_, pattern, rewrites) for type_ in (pa.int64(), pa.float64())]


def _dates(pattern: str, rewrites: _Rewrites) -> list[Spelling]:
    rewrites = [*rewrites, (r"([- ])(\d)\b", r"\10\2")]
    return [
        Spelling(pa.date32(), pattern, rewrites),
        Spelling(pa.timestamp("us"), pattern + _CLOCK, rewrites),
    ]


# Without a plus or a leading zero: those mark phone numbers and codes.
_WHOLE = r"0|-?[1-9]\d*"
_EXPONENT = r"([eE][+-]?\d+)?"
_REAL = rf"-?((0|[1-9]\d{{0,14}}|(0|[1-9]\d*)?\.\d+){_EXPONENT}|inf|Inf|Infinity|nan|NaN)"
_GROUP = r"-?[1-9]\d{0,2}"
_SPACE = r" |\xc2\xa0|\xe2\x80\xaf"  # Also the two no-break spaces, in UTF-8.
_CLOCK = r"( \d\d?:\d\d(:\d\d(\.\d+)?)?)?"
_MONTH = r"(0?[1-9]|1[0-2])"
_NUMERIC_DATE = r"\d\d?[-/]\d\d?[-/]\d{4}"
_MONTHS = (
    "jan(uary)? feb(ruary)? mar(ch)? apr(il)? may june? july? aug(ust)? sep(t|tember)? "
    "oct(ober)? nov(ember)? dec(ember)?"
)
_MONTH_NUMBERS = [(rf"(?i)\b{name}\b", str(n)) for n, name in enumerate(_MONTHS.split(), 1)]
_DAY_FIRST = [(r"^(\d+)\D+(\d+)\D+(\d+)", r"\3-\2-\1")]
_MONTH_FIRST = [(r"^(\d+)\D+(\d+)\D+(\d+)", r"\3-\1-\2")]
_TWO_NUMBERS = "the mark may be a decimal point or group thousands, so write 1234 or 1.2340"
_TWO_DATES = "day and month could be either way round, so write dates as 2024-01-31"

EMPTY = Spelling(pa.null())
TEXT = Spelling(pa.string())
INTEGERS = [Spelling(pa.int64(), _WHOLE), Spelling(pa.uint64(), _WHOLE)]
REAL = Spelling(pa.float64(), _REAL)
ISO_MOMENTS = [
    Spelling(pa.date32()),
    *(Spelling(pa.timestamp(unit, zone)) for zone in (None, "UTC") for unit in ("us", "ns")),
    *(Spelling(pa.time64(unit), r"\d\d:\d\d:.*") for unit in ("us", "ns")),
]
DOUBTFUL_POINT = Spelling(pa.float64(), rf"0|{_GROUP}(\.\d{{3}})?", doubt=_TWO_NUMBERS)
"""It applies only to files that may come from where the comma is the decimal mark."""

SPELLINGS = [
    EMPTY,
    *INTEGERS,
    DOUBTFUL_POINT,
    REAL,
    Spelling(pa.bool_(), r"(?i)true|false"),
    *ISO_MOMENTS,
    Spelling(pa.float64(), rf"0|{_GROUP}(,\d{{3}})?", doubt=_TWO_NUMBERS),
    Spelling(pa.float64(), rf"-?(0|[1-9]\d{{0,14}})(,\d+)?{_EXPONENT}", [(",", ".")]),
    *_numbers(rf"(-?0|{_GROUP}(,\d{{3}})*)(\.\d+)?", [(",", "")]),
    # Beyond one group the comma is required, or 10.100.200.250 would be a number.
    Spelling(
        pa.float64(),
        rf"(-?0|{_GROUP}(({_SPACE}|\.)\d{{3}})*),\d+|0|{_GROUP}(\.\d{{3}})?",
        [(r"[^-\d,]", ""), (",", ".")],
    ),
    *_dates(r"\d{4}[-/]\d\d?[-/]\d\d?", [("/", "-")]),
    *_dates(r"\d\d?\.\d\d?\.\d{4}", _DAY_FIRST),
    Spelling(pa.date32(), rf"{_MONTH}[-/]{_MONTH}[-/]\d{{4}}{_CLOCK}", doubt=_TWO_DATES),
    *_dates(_NUMERIC_DATE, _DAY_FIRST),
    *_dates(_NUMERIC_DATE, _MONTH_FIRST),
    *_dates(r"\d\d?[- ][A-Za-z]{3,9}[- ]\d{4}", _MONTH_NUMBERS + _DAY_FIRST),
    *_dates(r"[A-Za-z]{3,9} \d\d?,? \d{4}", _MONTH_NUMBERS + _MONTH_FIRST),
    TEXT,
]


def spellings_of(type_: pa.DataType, spellings: list[Spelling]) -> list[Spelling]:
    """Those worth trying for a column whose type is given. TEXT leaves the values as they are."""
    if pa.types.is_integer(type_) or pa.types.is_floating(type_) or pa.types.is_decimal(type_):
        family = [pa.int64(), pa.float64()]
    elif pa.types.is_date(type_) or pa.types.is_timestamp(type_):
        family = [pa.date32(), pa.timestamp("us")]
    else:
        family = []
    return [*(spelling for spelling in spellings if spelling.type in family), TEXT]


def choose(
    candidates: list[list[Spelling]], scan: Callable[[], Iterable[list[pa.Array]]]
) -> list[Spelling]:
    """For each column, the first of its candidates that fits every block that `scan` yields.

    Only the leading candidate is tried on a block. If one falls after the first block, its
    successor has not seen the blocks before, so that column is scanned again.
    """
    remaining = [list(spellings) for spellings in candidates]
    unproven = set(range(len(remaining)))
    while checking := [i for i in unproven if remaining[i][0] is not TEXT]:
        unproven = set()
        for number, columns in enumerate(scan()):
            for i in checking:
                spellings, cells = remaining[i], columns[i]
                # Most candidates fall at the first few values, where that is cheap.
                while not (spellings[0].fits(cells[:64]) and spellings[0].fits(cells)):
                    if spellings.pop(0) is not EMPTY and number:
                        unproven.add(i)
    return [spellings[0] for spellings in remaining]


def _trim(cells: pa.Array) -> pa.Array:
    """Outside text columns padding means nothing, and an empty cell is null."""
    if found(cells, b" "):
        cells = pc.ascii_trim(cells.view(pa.string()), " ").view(pa.binary())
    lengths = pc.binary_length(cells)
    return (
        pc.if_else(lengths.cast(pa.bool_()), cells, None) if pc.min(lengths).as_py() == 0 else cells
    )


def _keeps_digits(texts: pa.Array, doubles: pa.Array) -> bool:
    """Whether the doubles would print with the same digits. Up to fifteen always do."""
    long = pc.greater(pc.binary_length(texts), 15)
    if not long.true_count:
        return True
    given, printed = texts.filter(long), doubles.filter(long).cast(pa.string()).view(pa.binary())
    differ = pc.not_equal(given, printed)
    digits = [
        pc.replace_substring_regex(side.filter(differ), r"^[-0.]+|[0.]*([eE].*)?$|\.", "")
        for side in (given, printed)
    ]
    return bool(digits[0].equals(digits[1]))
