"""The minimum cut of a network, by Dinic's algorithm."""

from __future__ import annotations

SOURCE, SINK = 0, 1
UNBOUNDED = 1 << 400


class Network:
    def __init__(self, size: int) -> None:
        self.edges: list[list[int]] = [[] for _ in range(size)]
        # An edge's reverse is its neighbour in these lists.
        self.heads: list[int] = []
        self.room: list[int] = []

    def connect(self, tail: int, head: int, capacity: int = UNBOUNDED) -> None:
        self.edges[tail].append(len(self.heads))
        self.edges[head].append(len(self.heads) + 1)
        self.heads += (head, tail)
        self.room += (capacity, 0)

    def sink_side(self) -> set[int]:
        """The nodes beyond the minimum cut that is nearest to the sink."""
        while SOURCE in (distance := self._distances()):
            self._saturate(distance)
        return set(distance)

    def _distances(self) -> dict[int, int]:
        distance, order = {SINK: 0}, [SINK]
        for node in order:
            for edge in self.edges[node]:
                if self.room[edge ^ 1] and (tail := self.heads[edge]) not in distance:
                    distance[tail] = distance[node] + 1
                    if tail != SOURCE:
                        order.append(tail)
        return distance

    def _saturate(self, distance: dict[int, int]) -> None:
        """Fill every path that gets nearer to the sink at each step after its first."""
        edges, heads, room = self.edges, self.heads, self.room
        tried = [0] * len(edges)
        path: list[int] = []
        while True:
            node = heads[path[-1]] if path else SOURCE
            if node == SINK:
                flow = min(room[edge] for edge in path)
                for edge in path:
                    room[edge] -= flow
                    room[edge ^ 1] += flow
                del path[next(index for index, edge in enumerate(path) if not room[edge]) :]
            elif tried[node] < len(edges[node]):
                edge = edges[node][tried[node]]
                beyond = distance.get(heads[edge]) if heads[edge] != SOURCE else None
                if room[edge] and beyond is not None and (node == SOURCE or beyond == distance[node] - 1):
                    path.append(edge)
                else:
                    tried[node] += 1
            elif path:
                tried[heads[path.pop() ^ 1]] += 1
            else:
                return
