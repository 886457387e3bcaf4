"""Networks: travel time and importance in a road network, by the lengths of its links."""

import networkx as nx
import numpy as np


def objective(lengths, links):
    graph = nx.Graph()
    graph.add_weighted_edges_from((a, b, length) for (a, b), length in zip(links, lengths))
    tree = nx.minimum_spanning_tree(graph).size(weight="weight")
    return (
        nx.average_shortest_path_length(graph, weight="weight") + tree + nx.pagerank(graph, tol=1e-12, max_iter=999)[0]
    )


def arguments():
    links = list(nx.petersen_graph().edges)
    return np.random.default_rng(0).uniform(1, 3, len(links)), links
