"""Kernels agree with what `vector` computes on the host."""

import awkward as ak
import numpy as np
import pytest
import vector

from treadle import cuda, typeof
from treadle.errors import TypingError
from treadle_vectors import FourVector, VectorRecord

pytestmark = pytest.mark.filterwarnings("error")

COUNT = 16
SYSTEMS = ["pt phi eta mass", "px py pz E", "rho phi theta tau", "x y eta energy"]


def vectors(system, seed=0):
    random = np.random.default_rng(seed)
    px, py, pz = random.normal(0, 20, (3, COUNT))
    made = vector.zip({"px": px, "py": py, "pz": pz, "mass": random.uniform(1, 5, COUNT)})
    fields = {name: getattr(made, name) for name in system.split()}
    return ak.zip(fields | {"charge": [-1] * COUNT}, with_name="Momentum4D", behavior=made.behavior)


def quantities(a, b):
    return (
        *(a.pt, a.phi, a.eta, a.theta, a.mass, a.px, a.py, a.pz, a.energy, a.p, a.rapidity),
        *((a + b).mass, (a + b).pt, (a - b).pz, (a + b + a).eta, (a + b).deltaR(b)),
        *(a.deltaR(b), a.deltaphi(b), a.deltaeta(b), a.dot(b), a.charge * 1.0),
    )


in_kernels = cuda.jit(quantities, device=True)


@pytest.mark.parametrize("other", SYSTEMS[:2])
@pytest.mark.parametrize("system", SYSTEMS)
def test_every_quantity(system, other):
    @cuda.jit
    def kernel(a, b, out):
        i = cuda.grid(1)
        for k, value in enumerate(in_kernels(a[i], b[i])):
            out[k, i] = value

    a, b = vectors(system), vectors(other, seed=1)
    expected = np.array(quantities(a, b))
    out = np.zeros_like(expected)
    kernel[1, COUNT](a, b, out)
    np.testing.assert_allclose(out, expected, rtol=1e-9)


def test_the_heaviest_pair_of_each_event():
    @cuda.jit
    def heaviest(events, out):
        i = cuda.grid(1)
        muons = events[i].muons
        for j, a in enumerate(muons):
            for b in muons[j + 1 :]:
                out[i] = max(out[i], (a + b).mass)

    events = ak.Array({"muons": ak.unflatten(vectors(SYSTEMS[0]), [5, 0, 1, 10])})
    out = np.zeros(4)
    heaviest[1, 4](events, out)
    a, b = ak.unzip(ak.combinations(events.muons, 2))
    np.testing.assert_allclose(out, ak.fill_none(ak.max((a + b).mass, axis=1), 0))


def test_a_record_and_a_struct_as_arguments():
    @cuda.jit
    def kernel(muon, beam, out):
        out[0] = (muon + beam).mass

    muon, out = vectors(SYSTEMS[0])[3], np.zeros(1)
    assert isinstance(typeof(muon), VectorRecord)
    kernel[1, 1](muon, FourVector(0.0, 0.0, 7.0, 7.0), out)
    assert out[0] == pytest.approx((muon + vector.obj(px=0, py=0, pz=7, E=7)).mass)


def test_a_missing_coordinate_is_named():
    @cuda.jit
    def kernel(muons, out):
        out[0] = muons[0].mass

    with pytest.raises(TypingError, match="a vector needs t or tau"):
        kernel[1, 1](ak.Array([{"x": 1, "y": 2, "z": 3}], with_name="Momentum4D"), np.zeros(1))
