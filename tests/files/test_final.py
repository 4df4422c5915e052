import numpy as np
import pytest

import hmmcos

E = "emission: [[1, 0], [0, 1]]\n"


@pytest.mark.parametrize(
    "text",
    [
        "transition: [[0.72, 0.18], [0.1, 0.4]]\nfinal: [0.1, 0.5]",
        "transition: [[0.8, 0.2], [0.2, rest]]\nfinal: [10%, 1/2]",
        "transition: {stay: 0.8}\nfinal: [p, 0.5]\nparameters: {p: 0.1}",
        "transition: [[8, 2], [1, 4]]\nfinal: [0.1, 0.5]\nnormalize: true",
        "transition: t.csv\nfinal: f.csv",
    ],
)
def test_each_way_to_write_a_model_that_ends(sh, text):
    sh.write("t.csv", ",a,b\na,0.72,0.18\nb,0.1,0.4")
    sh.write("f.csv", "b,0.5\na,0.1")
    hmm = hmmcos.load(sh.write("m.yaml", E + text))
    np.testing.assert_allclose(hmm.moves, [[0.72, 0.18, 0.1], [0.1, 0.4, 0.5]])


@pytest.mark.parametrize("path", ["m.yaml", "m.json"])
@pytest.mark.parametrize("scale", [1, 1e-9, 1e-16])
def test_final_reads_back_bit_for_bit(sh, path, scale):
    rng = np.random.default_rng(0)
    for _ in range(20):
        hmm = hmmcos.HMM("uniform", rng.dirichlet(np.ones(3), 3), np.eye(3), final=rng.random(3) * scale)
        hmmcos.save(hmm, path)
        assert hmmcos.load(path).digest == hmm.digest
