import numba
import numpy as np
import pytest

from hmmcos.kernels.simd import (
    add_lanes,
    any_lane,
    bits_of,
    exp,
    from_bits,
    gather,
    lane,
    load,
    log,
    max_lanes,
    maximum,
    minimum,
    sin,
    splat,
    sqrt,
    store,
    to_float,
    to_int,
    where,
)

EIGHT = (0,) * 8


@numba.njit
def on_floats(a, b, picks, width):
    x, y, out = load(a, (1,), width), load(b, (0,), width), np.zeros((9, len(width)))
    store(out, (0, 0), (x + y) * 2.0 - 1.0 / y)
    store(out, (1, 0), where(x > y, x, -1.0))
    store(out, (2, 0), maximum(x, y) - minimum(x, y))
    store(out, (3, 0), gather(a, (1,), load(picks, (0,), width)))
    store(out, (4, 0), splat(add_lanes(x), width))
    store(out, (5, 0), splat(max_lanes(x), width))
    store(out, (6, 0), splat(lane(x, len(width) - 1), width))
    store(out, (7, 0), sqrt(from_bits(bits_of(x))) + to_float(to_int(10.0 * y)))
    out[8] = any_lane(x == a[len(width)]) + 2 * any_lane((x < y) & (x > y))
    return out


@pytest.mark.parametrize("lanes", [1, 2, 8, 32])
def test_float_vectors_agree_with_numpy(lanes):
    random = np.random.default_rng(lanes)
    a, y, picks = random.random(lanes + 1), random.random(lanes), random.permutation(lanes).astype(np.uint16)
    x = a[1:]
    expected = (x + y) * 2 - 1 / y, np.where(x > y, x, -1), abs(x - y), x[picks], x.sum(), x.max(), x[-1]
    expected += np.sqrt(x) + np.trunc(10 * y), 1
    np.testing.assert_allclose(on_floats(a, y, picks, (0,) * lanes), np.broadcast_arrays(*expected), atol=1e-13)


def test_whole_numbers_wrap_shift_in_zeros_and_narrow():
    @numba.njit
    def run(a, wide, narrow):
        x = load(a, (0,), EIGHT)
        store(wide, (0,), ((x * 0x2545F4914F6CDD1D) ^ (x >> 7)) + (x << 3))
        store(narrow, (0,), x)
        store(wide, (8,), load(narrow, (0,), EIGHT))

    a, wide, narrow = (
        np.random.default_rng(0).integers(-(2**63), 2**63, 8),
        np.zeros(16, np.int64),
        np.zeros(9, np.uint8),
    )
    run(a, wide, narrow)
    x = [int(value) % 2**64 for value in a]
    assert wide.view(np.uint64).tolist()[:8] == [((k * 0x2545F4914F6CDD1D ^ k >> 7) + (k << 3)) % 2**64 for k in x]
    assert [*wide[8:], 0] == narrow.tolist() == [*(k % 256 for k in x), 0]


def test_bounds_checks_see_every_lane():
    loading = numba.njit(boundscheck=True)(lambda a: add_lanes(load(a, (1,), EIGHT)))
    gathering = numba.njit(boundscheck=True)(lambda a: add_lanes(gather(a, (0,), splat(8, EIGHT))))
    for function in (loading, gathering):
        assert function(np.ones(9)) == 8
        with pytest.raises(IndexError):
            function(np.ones(8))


@numba.njit
def applied(function, values):
    out = np.empty_like(values)
    for k in range(0, len(values), 8):
        store(out, (k,), function(load(values, (k,), EIGHT)))
    return out


def test_elementary_functions_agree_with_the_c_library():
    exponents, angles = -np.geomspace(1e-9, 690, 4000), np.linspace(-np.pi / 2, np.pi / 2, 4000)
    positive = np.concatenate([np.geomspace(1e-300, 1e300, 4000), np.linspace(0.5, 2, 4000)])
    np.testing.assert_allclose(applied(exp, exponents), np.exp(exponents), rtol=1e-15)
    np.testing.assert_allclose(applied(log, positive), np.log(positive), rtol=1e-15)
    np.testing.assert_allclose(applied(sin, angles), np.sin(angles), rtol=1e-15)
    assert applied(exp, np.array([0, -1e12, -np.inf, 0] * 2))[:3].tolist() == [
        1,
        pytest.approx(1e-300, rel=1e-9, abs=0),
        0,
    ]
