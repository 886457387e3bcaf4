"""Sunlight: the sun's elevation over a day, by the observer's place."""

import datetime

from astral import Observer, sun


def objective(place, day):
    observer = Observer(place[0], place[1])
    return sum(sun.elevation(observer, day + datetime.timedelta(hours=hour)) for hour in (8, 12, 15))


def arguments():
    return [47.3, 8.5], datetime.datetime(2024, 5, 1, tzinfo=datetime.UTC)
