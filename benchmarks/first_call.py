"""Times the first float64 call of Gelu, which compiles its shader, in Python and in Chromium.

python -m benchmarks.first_call [--python-only]
"""

import os
import sys
import time
from pathlib import Path

import numpy as np

import codegen

DIST = Path(__file__).parents[1] / "dist"
APPROXIMATIONS = ("none", "tanh")
PAGE_SCRIPT = """async (approximate) => {
  const gelu = await (await import("./index.js")).getKernel("ai.onnx.Gelu");
  const start = performance.now();
  await gelu({ x: { data: new Float64Array(4096), shape: [4096] } }, { attrs: { approximate } });
  return [(performance.now() - start) / 1000, gelu.device.adapterInfo.vendor];
}"""


def measure_in_python() -> None:
    gelu = codegen.load(DIST / "ai.onnx.Gelu")
    for approximation in APPROXIMATIONS:
        start = time.perf_counter()
        gelu({"x": np.zeros(4096)}, {"approximate": approximation})
        seconds = time.perf_counter() - start
        print(f"Python    {approximation}  {seconds:.2f} s  {gelu.device.adapter.info['device']}")


def measure_in_chromium() -> None:
    from tools.browser import open_chromium, serve_in_background

    with serve_in_background(DIST) as url, open_chromium() as browser:
        page = browser.new_page()
        # The root page would run its tests concurrently.
        page.goto(f"{url}/ai.onnx.Gelu/")
        for approximation in APPROXIMATIONS:
            seconds, vendor = page.evaluate(PAGE_SCRIPT, approximation)
            print(f"Chromium  {approximation}  {seconds:.2f} s  {vendor}")


if __name__ == "__main__":
    # Drivers cache compiled shaders on disk, but a user's first call has a cold cache.
    os.environ |= {"__GL_SHADER_DISK_CACHE": "0", "MESA_SHADER_CACHE_DISABLE": "true"}
    measure_in_python()
    if "--python-only" not in sys.argv:
        measure_in_chromium()
