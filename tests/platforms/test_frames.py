import pytest

from tangential._platform.frames import with_room


def depth(count):
    return count and 1 + depth(count - 1)


def test_a_call_with_room_is_an_ordinary_call():
    assert with_room(depth, 500) == with_room(with_room, depth, 500) == 500
    with pytest.raises(ZeroDivisionError):
        with_room(divmod, 1, 0)
