"""Callbacks that are skipped if they have had the same operands before, as a method of a few recurring strings has."""

from tangential._backend.native.buffers import allocate
from tangential._backend.native.calls import call_back
from tangential._backend.native.layout import MEMO_OPERANDS, MEMO_RESULTS
from tangential._backend.native.words import Word, inline, stack, word

ENTRY_WORDS, ENTRIES, PROBES = 1 + MEMO_OPERANDS + MEMO_RESULTS, 2048, 8
MIXER, UNUSED_BITS = 0x2545F4914F6CDD1D, 53


def recall(run: Word, site: Word, slots: Word, operands: Word, results: Word, given: Word, made: Word) -> None:
    """An entry holds its key, which is one more than the site and the `given` operands, and then what was `made`."""
    if not run.memo:
        run.memo = allocate(run, (ENTRIES + PROBES) * ENTRY_WORDS, 3, 1, 0)
    key = stack(ENTRY_WORDS)
    word[key, 0] = site + 1
    _copy(key + 8, slots, given)
    entry = _entry_for(run.memo.data, key, given + 1)
    if not _is_equal(entry, key, given + 1):
        call_back(run, site, slots, operands, results)
        _copy(entry, key, given + 1)
        _copy(entry + 8 * (given + 1), slots, made)
    _copy(slots, entry + 8 * (given + 1), made)


@inline
def _entry_for(table: Word, key: Word, length: Word) -> Word:
    """One that has this key, or an empty one, or else one to be overwritten."""
    code = 0
    for at in range(length):
        code = (code + word[key, at] + (word[key, at] >> 32)) * MIXER
    entry = table + 8 * ENTRY_WORDS * ((code >> UNUSED_BITS) & (ENTRIES - 1))
    for _ in range(PROBES):
        if not word[entry, 0] or _is_equal(entry, key, length):
            return entry
        entry += 8 * ENTRY_WORDS
    return entry


@inline
def _is_equal(these: Word, those: Word, length: Word) -> Word:
    is_equal = 1
    for at in range(length):
        is_equal &= word[these, at] == word[those, at]
    return is_equal


@inline
def _copy(target: Word, source: Word, length: Word) -> None:
    for at in range(length):
        word[target, at] = word[source, at]
