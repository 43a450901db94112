"""One pass through every dependency, which `make test-lowest` repeats with their lowest versions."""

import json

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

from tests.helpers import read_tree, run_cli
from tests.publish.conftest import OP, REPO, publish


def test_build_verify_bench_and_publish_to_a_sha256_repository(hub, build):
    directory = build(('["float32"]', '["bfloat16", "float64"]'), ("x + x", "erf(x)"))
    assert run_cli("build", "op.toml", "--check").exit_code == 0

    save_file({"x": np.linspace(-3, 3, 7).astype(ml_dtypes.bfloat16)}, "inputs.safetensors")
    (result,) = json.loads(run_cli("verify", "--inputs", "inputs.safetensors", "--json").stdout)["results"]
    assert (result["dtype"], result["passed"]) == ("bfloat16", True)
    assert "SciPy on one core" in run_cli("bench", OP, "--preset", "smoke").stdout

    repository = hub.add("kernel", REPO, algorithm="sha256")
    publish()
    assert read_tree(directory).items() <= repository.files("v1").items()
    assert "2 passed, 0 failed" in run_cli("verify", f"hf://{REPO}").stdout
