import pickle

import numpy as np

import tangential as tg


def test_code_with_constant_slices_travels():
    def pieces(x):
        return [row[1:].tolist() for row in x[:, ::2]]

    sent = pickle.dumps(tg.portable(pieces))
    assert pickle.loads(sent)(np.arange(5).reshape(1, 5)) == [[2, 4]]
