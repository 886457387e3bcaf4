import numpy as np
from scipy import spatial
from scipy.spatial import distance

from support.samples import Sample, floats


def metrics(a, b):
    return (
        (distance.cdist(a, b, "sqeuclidean"), distance.cdist(a, b, "cityblock"), distance.cdist(a, b, "chebyshev")),
        (distance.cdist(a, b, "cosine"), distance.cdist(a, b, "correlation"), distance.cdist(a, b, "minkowski", p=3)),
    )


def condensed(a):
    square = distance.squareform(distance.pdist(a))
    return square, distance.squareform(square)


SAMPLES = [
    Sample(distance.cdist, lambda a, b: (distance.cdist(a, b), distance.cdist(a, a)), floats(4, 3), floats(5, 3)),
    Sample(distance.cdist, metrics, floats(4, 3), floats(5, 3), variants=False),
    Sample(distance.cdist, lambda a: distance.cdist(a, a.T), floats(4, 3), raises=ValueError),
    Sample([distance.pdist, distance.squareform], condensed, floats(5, 2), variants=False),
    Sample(
        [distance.euclidean, spatial.distance_matrix],
        lambda a: (float(distance.euclidean(a[0], a[1])), spatial.distance_matrix(a, 2 * a)),
        floats(3, 2),
        variants=False,
    ),
    Sample(distance.cdist, lambda a: np.sqrt(distance.cdist(a, a, "cosine")) < 2, floats(20, 3), differentiable=False),
]
