"""The vocabulary of the support code.

Every value is a 64-bit word, apart from local variables that hold a double. `thing.field` is the word at that
field's offset from an address. A function's name, or a string, stands for its address. Calls are positional.
"""

from typing import Any, TypeVar

Word = Any
_Function = TypeVar("_Function")

c: Any = None  # c.name(...) calls a function that `symbols.py` finds, and c.name is the address of any symbol
word: Any = None  # word[address, index] is an element of an array; likewise the next four
int32: Any = None
byte: Any = None
float64: Any = None
float32: Any = None
stack: Any = None  # stack(count) is the address of that many words, which last until the function returns
invoke: Any = None  # invoke(address, ...) calls a function
invoke_for_float: Any = None  # one that returns a double
leading_zeros: Any = None
fetch_add: Any = None  # fetch_add(address, amount) adds to a word atomically, and gives what it held before
vector_range: Any = None  # like range(count), for the few loops that are worth vectorizing
short_range: Any = None  # likewise, for a few vectors. Its turns must not meet in memory, and it holds no loop.


def inline(function: _Function) -> _Function:
    return function
