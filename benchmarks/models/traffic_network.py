"""Transport: travel times on a congested road network, loaded a share at a time along shortest paths."""

import heapq
import math

import numpy as np


def shortest_paths(neighbours, times, origin):
    distance, via = [math.inf] * len(neighbours), [None] * len(neighbours)
    distance[origin], frontier, done = 0, [(0, origin)], set()
    while frontier:
        so_far, node = heapq.heappop(frontier)
        if node in done:
            continue
        done.add(node)
        for other, road in neighbours[node]:
            if (candidate := so_far + times[road]) < distance[other]:
                distance[other], via[other] = candidate, (node, road)
                heapq.heappush(frontier, (candidate, other))
    return via


def objective(capacity, roads, free_times, trips):
    neighbours = [[] for _ in range(roads.max() + 1)]
    for road, (start, end) in enumerate(roads):
        neighbours[start].append((end, road))
    flow = np.zeros_like(capacity)
    for share in (0.4, 0.3, 0.2, 0.1):
        times = free_times * (1 + 0.15 * (flow / capacity) ** 4)
        for (origin, destination), demand in trips.items():
            via, node = shortest_paths(neighbours, times, origin), destination
            while via[node] is not None:
                node, road = via[node]
                flow[road] += share * demand
    return np.inner(flow, free_times * (1 + 0.15 * (flow / capacity) ** 4)) + 0.01 * capacity.sum()


def arguments(side=5):
    rng, nodes = np.random.default_rng(12), np.arange(side * side).reshape(side, side)
    roads = np.concatenate([np.stack([grid[:-1].ravel(), grid[1:].ravel()], 1) for grid in (nodes, nodes.T)])
    roads = np.concatenate([roads, roads[:, ::-1]])
    trips = {(0, 24): 90.0, (4, 20): 70.0, (22, 1): 55.0}
    return rng.uniform(30, 60, len(roads)), roads, rng.uniform(1, 3, len(roads)), trips
