"""A decorator whose wrapper has arithmetic of its own."""

import functools


def doubled(function):
    @functools.wraps(function)
    def wrapper(*arguments, **keywords):
        return 2 * function(*arguments, **keywords)

    return wrapper
