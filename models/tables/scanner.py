"""Kernels that find the cells in a table's bytes, and read them as numbers or as coded words.

They take the text twice: as `data`, its bytes, and as `eights`, whose item i is the eight bytes
from i on, so that one operation handles them all. The text ends in a line break, which stops every
scan. Cell k and the byte that ends it lie at `bounds[k]:bounds[k + 1]`. Positions are unsigned,
which spares Numba its test for a negative index.
"""

from fractions import Fraction

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import uint64

from ..arrays import Array, Floats, Ints
from ..kernels import batch_kernel, inner_kernel

_TAB, _LF, _CR, _SPACE, _PLUS, _MINUS, _ZERO, _NINE, _E = b"\t\n\r +-09e"
_ONE, _EIGHT, _HALF = uint64(1), uint64(8), uint64(32)
_EACH = uint64(0x0101010101010101)  # times a byte, eight copies of it
_MIXER = uint64(0x9E3779B97F4A7C15)
_MASKS = np.array([256**count - 1 for count in range(9)], uint64)
_MOST_EXPONENT = 60
# Each power of ten as the sum of two floats, which together hold 32 digits of it.
_POWERS = np.array(
    [
        (float(power), float(power - Fraction(float(power))))
        for power in (Fraction(10) ** n for n in range(-_MOST_EXPONENT, _MOST_EXPONENT + 1))
    ]
)


@batch_kernel
def most_cells_and_rows(data: Array, separator: int) -> tuple[int, int]:
    cells = rows = np.uint32(0)  # Narrow sums fill vector registers.
    for at in range(len(data)):
        cells = np.uint32(cells + ((data[at] == np.uint8(separator)) | (data[at] <= np.uint8(_CR))))
        rows = np.uint32(rows + ((data[at] == np.uint8(_LF)) | (data[at] == np.uint8(_CR))))
    return int(cells), int(rows)


@batch_kernel
def cut(
    data: Array, eights: Array, separator: int, quote: int, bounds: Array, rows: Array
) -> tuple[int, int, bool]:
    """Cut from `bounds[0]` on. `rows` gets each row's first cell, length and line, if not blank.

    Return the number of rows, that of lines, and whether it stopped at a quote left open.
    """
    at, size, spaced = uint64(bounds[0]), uint64(len(data)), separator == _SPACE
    cell = count = first = line = row_line = 0
    while at < size:
        while data[at] == _SPACE or (spaced and data[at] == _TAB):
            at += _ONE
        start = at
        if data[at] == quote:
            at, breaks = _past_quotes(data, at)
            if at == size or (breaks and data[at] != separator and data[at] > _SPACE):
                return count, line, True
            line += breaks
        at = _next_low_or(separator, eights, at)
        while not (data[at] in (separator, _LF, _CR) or (spaced and data[at] == _TAB)):
            at += _ONE
        last, is_padding = data[at], spaced and at == start
        at += _ONE
        if last == _CR and at < size and data[at] == _LF:
            at += _ONE
        cell += 1
        bounds[uint64(cell)] = at
        if last in (_LF, _CR):
            rows[0, count], rows[1, count] = first, cell - first - is_padding
            rows[2, count] = row_line
            count += not _is_blank(data, uint64(bounds[first]), at, separator, quote)
            line += 1
            first, row_line = cell, line
    return count, line, False


@inner_kernel
def _next_low_or(separator: int, eights: Array, at: uint64) -> uint64:
    """Skip to the next separator or control character, or else to the last few bytes."""
    while at < uint64(len(eights)):
        eight = eights[at]
        others = eight ^ (_EACH * uint64(separator))
        # Subtracting n from a byte under n sets its top bit.
        found = ((others - _EACH) | (eight - _EACH * uint64(_CR + 1))) & ~eight
        found &= _EACH * uint64(128)
        if found:
            return at + (uint64(trailing_zeros(found)) >> uint64(3))
        at += _EIGHT
    return at


@inner_kernel
def _past_quotes(data: Array, at: uint64) -> tuple[uint64, int]:
    """From an opening quote to just past its closing one, and the line breaks in between."""
    quote, breaks, inside = data[at], 0, False
    while at < uint64(len(data)) and (inside or data[at] == quote):
        inside ^= data[at] == quote
        breaks += data[at] == _LF
        at += _ONE
    return at, breaks


@inner_kernel
def _is_blank(data: Array, at: uint64, end: uint64, separator: int, quote: int) -> bool:
    while at < end and (data[at] <= _SPACE or data[at] == separator or data[at] == quote):
        at += _ONE
    return bool(at == end)


@batch_kernel
def code_words(
    eights: Array,
    bounds: Array,
    firsts: Ints,
    columns: Ints,
    slots: Array,
    known: Array,
    counts: Ints,
    codes: Array,
) -> int:
    """Number each column's distinct cells from 0, into `codes`, (columns, rows).

    `slots` is a hash table of rows of `known`: a word's start, end, hash, column and code. Return
    the number of words, or -1 if `known` is too short for them.
    """
    count, mask = 0, uint64(len(slots) - 1)
    for row in range(len(firsts)):
        for place in range(len(columns)):
            start, end = _span(bounds, firsts[row] + columns[place])
            mixed = _hash(eights, start, end, uint64(place))
            slot = (mixed >> _HALF) & mask
            while slots[slot] and not _is_known(
                eights, start, end, mixed, place, known, slots[slot] - _ONE
            ):
                slot = (slot + _ONE) & mask
            if not slots[slot]:
                if count == len(known):
                    return -1
                known[count, 0], known[count, 1], known[count, 2] = start, end, mixed
                known[count, 3], known[count, 4] = place, counts[place]
                counts[place] += 1
                count += 1
                slots[slot] = count
            codes[place, row] = known[slots[slot] - _ONE, 4]
    return count


@inner_kernel
def _span(bounds: Array, cell: int) -> tuple[uint64, uint64]:
    return uint64(bounds[uint64(cell)]), bounds[uint64(cell + 1)] - _ONE


@inner_kernel
def _hash(eights: Array, at: uint64, end: uint64, seed: uint64) -> uint64:
    """Every step can be undone, so the hash and the earlier pieces determine the last piece."""
    mixed = seed * _MIXER
    while True:
        inside = min(at, uint64(len(eights) - 1))
        piece = (eights[inside] >> (_EIGHT * (at - inside))) & _MASKS[min(end - at, _EIGHT)]
        mixed = (mixed ^ piece) * _MIXER
        mixed, at = (mixed ^ (mixed >> _HALF)) * _MIXER, at + _EIGHT
        if at >= end:
            return uint64(mixed)


@inner_kernel
def _is_known(
    eights: Array, at: uint64, end: uint64, mixed: uint64, place: int, known: Array, word: uint64
) -> bool:
    other = known[word, 0]
    if known[word, 2] != mixed or known[word, 1] - other != end - at:
        return False
    while at + _EIGHT < end and eights[at] == eights[other]:
        at, other = at + _EIGHT, other + _EIGHT
    return bool(at + _EIGHT >= end and known[word, 3] == uint64(place))


@batch_kernel
def read_numbers(
    data: Array,
    eights: Array,
    bounds: Array,
    firsts: Ints,
    columns: Ints,
    quote: int,
    decimal: int,
    start: int,
    stop: int,
    values: Floats,
) -> None:
    """Fill `values[:, start:stop]`, of (columns, rows), as `Grid.numbers` describes."""
    for row in range(start, stop):
        for place in range(len(columns)):
            at, end = _span(bounds, firsts[row] + columns[place])
            while at < end and data[at] <= _SPACE:
                at += _ONE
            while at < end and data[end - _ONE] <= _SPACE:
                end -= _ONE
            if data[at] == quote and data[end - _ONE] == quote:
                at, end = at + _ONE, end - _ONE
            values[place, row] = _number(data, eights, at, end, decimal) if at < end else np.nan


@inner_kernel
def _number(data: Array, eights: Array, at: uint64, end: uint64, decimal: int) -> float:
    """Read [sign] digits [decimal digits] [e [sign] digits], but not a code such as 007."""
    sign, start = _sign(data, at)
    digits, at = _digits(data, start, uint64(0))
    whole, exponent = np.int64(at - start), np.int64(0)
    if whole == 0 or whole > 15 or (whole > 1 and data[start] == _ZERO):
        return np.inf
    if data[at] == decimal:
        at = start = at + _ONE
        small = digits == 0
        while at < uint64(len(eights)) and _are_digits(eights[at]):
            digits, at = digits * uint64(10**8) + _value(eights[at]), at + _EIGHT
        digits, at = _digits(data, at, digits)
        exponent = np.int64(start) - np.int64(at)
        if exponent == 0 or whole - exponent > 19:  # More digits may overflow, unless zeros lead.
            while data[start] == _ZERO:
                start += _ONE
            if not small or exponent == 0 or at - start > 19:
                return np.inf
    if data[at] | 32 == _E:
        direction, start = _sign(data, at + _ONE)
        power, at = _digits(data, start, uint64(0))
        if at == start or at - start > 3:
            return np.inf
        exponent += direction * np.int64(power)
    if at != end or abs(exponent) > _MOST_EXPONENT:
        return np.inf
    return sign * _scaled(digits, uint64(exponent + _MOST_EXPONENT))


@inner_kernel
def _sign(data: Array, at: uint64) -> tuple[int, uint64]:
    negative = data[at] == _MINUS
    return 1 - 2 * negative, at + uint64(negative | (data[at] == _PLUS))


@inner_kernel
def _digits(data: Array, at: uint64, value: uint64) -> tuple[uint64, uint64]:
    while _ZERO <= data[at] <= _NINE:
        value, at = value * uint64(10) + uint64(data[at] - _ZERO), at + _ONE
    return value, at


@inner_kernel
def _are_digits(eight: uint64) -> bool:
    outside = (eight + _EACH * uint64(127 - _NINE)) | (eight - _EACH * uint64(_ZERO))
    return not outside & (_EACH * uint64(128))


@inner_kernel
def _value(eight: uint64) -> uint64:
    """Eight digits as a number: join neighbours into pairs, then fours, then all."""
    pairs = (eight & uint64(0x0F0F0F0F0F0F0F0F)) * uint64(10 * 2**8 + 1) >> _EIGHT
    fours = (pairs & uint64(0x00FF00FF00FF00FF)) * uint64(100 * 2**16 + 1) >> uint64(16)
    return (fours & uint64(0x0000FFFF0000FFFF)) * uint64(10_000 * 2**32 + 1) >> _HALF


@inner_kernel
def _scaled(digits: uint64, place: uint64) -> float:
    """Times a power of ten, worked out to 30 digits by Dekker's product, and rounded once."""
    high, power = np.float64(digits), _POWERS[place, 0]
    low = np.float64(np.int64(digits - uint64(high)))
    (a, b), (c, d), product = _halves(high), _halves(power), high * power
    error = ((a * c - product) + a * d + b * c) + b * d
    return float(product + (error + (high * _POWERS[place, 1] + low * power)))


@inner_kernel
def _halves(value: float) -> tuple[float, float]:
    """Two floats of 26 bits each that sum to `value`, so that products of them are exact."""
    spread = value * (2.0**27 + 1)
    high = spread - (spread - value)
    return high, value - high
