"""Small bundles, and edits that break only their JavaScript. No edit depends on the emitted text."""

import json

import numpy as np
from safetensors.numpy import save_file

from codegen.backend.build import build_bundles
from codegen.bundle.reader import METADATA, compute_digest
from tests.helpers import make_op

RETURNS_ZEROS = "const results = await kernel(inputs, options); results.y.data?.fill(0); return results;"
NEVER_SETTLES = "await new Promise(() => {});"


def build_mutant_bundles(dist, names, formula="x + x"):
    """A float32 op `test.<name>` for each name. Returns their directories by name."""
    ops = [make_op(formula, id=f"test.{name}", dtypes=["float32"]) for name in names]
    build_bundles(ops, dist)
    return {name: dist / f"test.{name}" for name in names}


def write_inputs(directory):
    save_file({"x": np.arange(8, dtype=np.float32).reshape(2, 4)}, directory / "x.safetensors")
    return directory / "x.safetensors"


def replace_script(directory, name, source):
    """Keep the previous script as original.<name>, and update the digests."""
    metadata = json.loads((directory / METADATA).read_bytes())
    for path, content in {f"original.{name}": (directory / name).read_bytes(), name: source.encode()}.items():
        (directory / path).write_bytes(content)
        metadata["codegen"]["files"][path] = compute_digest(content)
    (directory / METADATA).write_text(json.dumps(metadata))


def wrap_kernel(directory, body):
    """Calls run `body`, which has `inputs`, `options` and the original `kernel`."""
    source = """
        import * as original from "./original.index.js";
        export * from "./original.index.js";
        const call = async (kernel, inputs, options) => { BODY };
        export const getKernel = async (...values) =>
          new Proxy(await original.getKernel(...values), { apply: (f, _, rest) => call(f, ...rest) });
    """
    replace_script(directory, "index.js", source.replace("BODY", body))


def edit_definition(directory, statements):
    """Run `statements` on `op`, the default export of kernel.js."""
    replace_script(
        directory, "kernel.js", f'import op from "./original.kernel.js"; {statements}; export default op;'
    )
