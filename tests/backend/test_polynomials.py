import json

import numpy as np

from codegen.resources import TEMPLATES
from tools.fit_polynomials import fit_all_polynomials


def test_the_committed_polynomials_match_the_fitting_script():
    committed, fitted = json.loads((TEMPLATES / "wgsl/polynomials.json").read_text()), fit_all_polynomials()
    assert committed.keys() == fitted.keys()
    assert committed.pop("float64") == fitted.pop("float64")
    for name, fit in fitted.items():
        # Linear algebra libraries differ in the last bits, so this compares values, not coefficients.
        x = np.linspace(*fit["domain"], 100)
        values = [np.polynomial.polynomial.polyval(x, p["coefficients"]) for p in (committed[name], fit)]
        np.testing.assert_allclose(
            *values,
            rtol=1e-5 if name in ("erf_tail", "log_precise") else max(2 * fit["relative_error"], 1e-7),
        )
        assert committed[name].get("shift") == fit.get("shift")
