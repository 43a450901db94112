"""The JavaScript that loads a published kernel with Hugging Face's loader."""

import json

from huggingface_hub import constants

from codegen.hub.repository import Repository, version_branch
from codegen.ir.dtypes import HUB_DTYPES
from codegen.ir.operator import Operator

_PUBLIC_HUB = "https://huggingface.co"
_TRUSTED_NAMESPACE = "webgpu-kernels"


def snippet(repository: Repository, op: Operator, private: bool) -> str:
    if not set(op.dtypes) & set(HUB_DTYPES):
        return (
            "// @huggingface/kernels takes none of this op's dtypes. Download the branch, and beside it:\n"
            'import { getKernel } from "./index.js";\n'
            f'const kernel = await getKernel("{op.id}", {{ version: {op.version} }});'
        )

    def call(name: str, *options: str) -> str:
        listed = ", ".join([f"version: {op.version}", *options, *["token"] * private])
        return f"getKernel({json.dumps(name)}, {{ {listed} }})"

    trust = "trustRemoteCode: true"
    by_name = call(repository.id, *[trust] * (not repository.id.startswith(f"{_TRUSTED_NAMESPACE}/")))
    by_url = call(f"{repository.url}/resolve/{version_branch(op.version)}", f'expectedOpId: "{op.id}"', trust)
    lines = ['import { getKernel } from "@huggingface/kernels";']
    if private:
        lines.append("// The repository is private, so `token` must be one that may read it.")
    # The loader looks a name up only among the kernel repositories of the public Hub.
    is_kernel, is_public_hub = repository.type == "kernel", constants.ENDPOINT == _PUBLIC_HUB
    if is_kernel and not is_public_hub:
        lines.append(f"// If this endpoint is a proxy of huggingface.co: {by_name}")
    return "\n".join([*lines, f"const kernel = await {by_name if is_kernel and is_public_hub else by_url};"])
