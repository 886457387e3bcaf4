"""Operations research: waiting times in a line of stations, from an event calendar, by their service rates."""

import heapq
import itertools
from collections import deque
from dataclasses import dataclass, field

import numpy as np


@dataclass
class Job:
    arrived: float
    work: np.ndarray
    waited: float = 0.0


@dataclass(order=True)
class Event:
    time: float
    serial: int
    kind: str = field(compare=False)
    station: int = field(compare=False)
    job: Job = field(compare=False)


@dataclass
class Station:
    rate: float
    busy: bool = False
    queue: deque = field(default_factory=deque)


def objective(rates, gaps, work):
    stations, calendar, serials, finished = [Station(rate) for rate in rates], [], itertools.count(), []

    def schedule(time, *details):
        heapq.heappush(calendar, Event(time, next(serials), *details))

    def serve(now, number):
        station = stations[number]
        station.busy = bool(station.queue)
        if station.busy:
            joined, job = station.queue.popleft()
            job.waited += now - joined
            schedule(now + job.work[number] / station.rate, "done", number, job)

    for time, demands in zip(itertools.accumulate(gaps), work):
        schedule(time, "arrive", 0, Job(time, demands))
    while calendar:
        event = heapq.heappop(calendar)
        if event.kind == "arrive":
            stations[event.station].queue.append((event.time, event.job))
            if not stations[event.station].busy:
                serve(event.time, event.station)
        else:
            serve(event.time, event.station)
            if event.station + 1 < len(stations):
                schedule(event.time, "arrive", event.station + 1, event.job)
            else:
                finished.append((event.time - event.job.arrived, event.job.waited))
    in_system, waiting = np.array(finished).T
    return in_system.mean() + 0.1 * waiting.max() + rates @ rates


def arguments(jobs=150):
    rng = np.random.default_rng(19)
    return np.array([1.3, 1.2, 1.5]), rng.exponential(1, jobs), rng.exponential(1, (jobs, 3))
