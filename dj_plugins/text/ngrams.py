"""Kernels that count repeated n-grams of symbols: characters, or the hashes of words.

N-grams are told apart by 64-bit hashes. Hot loops write unconditionally and advance by a
comparison, since a branch on text is often guessed wrong. Indices are cast to `u64`, since a
signed index costs a test for a negative one.
"""

from typing import Any

import numpy as np

from dj_core import Indices, kernel
from dj_plugins.text.ragged import Bytes, Hashes, Small

u64: Any = np.uint64

SLOTS_PER_NGRAM = 4
_BLOCK = 64

# A polynomial modulo 2^64 is sound only over few symbols: long Thue-Morse strings collide.
_WIDEST_POLYNOMIAL = 16
_BASE = u64(0x9E3779B97F4A7C15)
_MIX_A = u64(0xBF58476D1CE4E5B9)
_MIX_B = u64(0x94D049BB133111EB)


@kernel
def mix(value: Any) -> Any:
    """SplitMix64's finaliser: one-to-one, and every bit changes every other."""
    value = (value ^ value >> u64(30)) * _MIX_A
    value = (value ^ value >> u64(27)) * _MIX_B
    return value ^ value >> u64(31)


@kernel
def read_characters(data: Bytes, start: int, end: int, symbols: Hashes) -> int:
    """Write each character's bytes as one number, from `symbols[1]` on. Returns how many."""
    count, symbol = 0, 0
    for block in range(start, end, _BLOCK):
        size, seen = min(_BLOCK, end - block), np.uint8(0)
        for at in range(size):
            symbols[u64(count + 1 + at)] = data[u64(block + at)]
            seen = np.uint8(seen | data[u64(block + at)])
        if seen < 0x80:
            count += size
            continue
        for at in range(block, block + size):
            byte = np.int64(data[u64(at)])
            is_lead: Any = np.int64(byte & 0xC0 != 0x80)
            symbol = (symbol << 6 & is_lead - 1) + byte
            count += is_lead
            symbols[u64(count)] = symbol
    return count


@kernel
def hash_ngrams(symbols: Hashes, start: int, end: int, n: int, hashes: Hashes) -> int:
    """Hash every run of n symbols in `symbols[start:end]`. Returns how many there are."""
    if end - start < n:
        return 0
    width = min(n, _WIDEST_POLYNOMIAL)
    count = end - start - width + 1
    # Each hash waits for the one before, so the two halves of the row are rolled side by side.
    half, front, back, weight = count >> 1, u64(0), u64(0), _BASE
    for at in range(start, start + width - 1):
        front, back = (front + symbols[at]) * _BASE, (back + symbols[half + at]) * _BASE
        weight *= _BASE
    for at in range(count - half):
        front = hashes[u64(at)] = (front + symbols[u64(start + at + width - 1)]) * _BASE
        front -= symbols[u64(start + at)] * weight
        back = hashes[u64(half + at)] = (back + symbols[u64(start + half + at + width - 1)]) * _BASE
        back -= symbols[u64(start + half + at)] * weight
    while width < n:
        # Two runs that touch or overlap stand for one of up to twice the width.
        step = min(width, n - width)
        width, count = width + step, count - step
        for at in range(count):
            hashes[u64(at)] = mix(mix(hashes[u64(at)]) + hashes[u64(at + step)])
    return count


@kernel
def _count_repeats(hashes: Hashes, count: int, table: Small, work: Small, repeats: Small) -> int:
    """Write to `repeats` how often each hash occurs that does so more than once. Returns how many.

    The last hash to claim a slot of the table wins it. A loser is a copy of the winner, or goes
    on to another round. So the table is never searched and never cleared. `work[0]` must be all
    zeros, and is left so.
    """
    copies, losers = work[0], work[1]
    found = 0
    while count:
        bits = 1
        while 1 << bits < count * SLOTS_PER_NGRAM and 2 << bits <= len(table):
            bits += 1
        shift = u64(64 - bits)
        for at in range(count):
            table[hashes[u64(at)] >> shift] = at
        lost = 0
        for at in range(count):
            losers[u64(lost)] = at
            lost += table[hashes[u64(at)] >> shift] != at
        count, found_before = 0, found
        for loser in range(lost):
            # A winner comes after its losers, so none that is still needed is overwritten.
            value = hashes[losers[u64(loser)]]
            winner = table[value >> shift]
            is_copy: Any = np.int64(hashes[winner] == value)
            repeats[u64(found)] = winner
            found += is_copy & (copies[winner] == 0)
            copies[winner] += is_copy
            hashes[u64(count)] = (value ^ value >> u64(32)) * _MIX_A
            count += 1 - is_copy
        for at in range(found_before, found):
            winner = repeats[u64(at)]
            repeats[u64(at)] = copies[winner] + 1
            copies[winner] = 0
    return found


@kernel
def _sum_of_largest(values: Small, count: int, k: int) -> Any:
    """The sum of the k largest of `values[:count]`, by bisecting for the kth."""
    low, high = 0, 0
    for at in range(count):
        high = max(high, values[u64(at)])
    while low < high:
        middle, reached = (low + high + 1) >> 1, 0
        for at in range(count):
            reached += values[u64(at)] >= middle
        low, high = (middle, high) if reached >= k else (low, middle - 1)
    total = k * low
    for at in range(count):
        total += max(values[u64(at)] - low, 0)
    return total


@kernel
def _tally(hashes: Hashes, count: int, table: Small, work: Small, tally: Indices) -> None:
    repeats = work[2]
    found = _count_repeats(hashes, count, table, work, repeats)
    repeated = 0
    for at in range(found):
        repeated += repeats[u64(at)]
    distinct = count - repeated + found
    tally[0], tally[1] = count, repeated
    tally[2] = _sum_of_largest(repeats, found, min(int(np.sqrt(distinct)), found))


@kernel
def tally_rows(
    data: Bytes,
    symbols: Hashes,
    starts: Indices,
    ends: Indices,
    n: int,
    hashes: Hashes,
    table: Small,
    work: Small,
    tallies: Indices,
) -> None:
    """Fill each row of `tallies`: all n-grams, repeated ones, and the commonest repeated ones.

    Rows are ranges of `symbols` or, if there is any `data`, of that UTF-8.
    """
    for row in range(len(starts)):
        start, end = starts[row], ends[row]
        if len(data):
            start, end = 1, 1 + read_characters(data, start, end, symbols)
        _tally(hashes, hash_ngrams(symbols, start, end, n, hashes), table, work, tallies[row])


@kernel
def count_share(hashes: Hashes, share: int, shares: int, keys: Hashes, counts: Small) -> None:
    """Add the hashes of one share to a table with open addressing. Both sizes are powers of two.

    This reorders `hashes`.
    """
    count = 0
    for at in range(len(hashes)):
        value = hashes[u64(at)]
        hashes[u64(count)] = value
        count += value >> u64(56) & u64(shares - 1) == u64(share)
    mask = u64(len(keys) - 1)
    for at in range(count):
        value = hashes[u64(at)]
        slot = mix(value) & mask
        while counts[slot] and keys[slot] != value:
            slot = slot + u64(1) & mask
        keys[slot] = value
        counts[slot] += 1
