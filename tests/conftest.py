import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from codegen.backend.build import build_bundles
from codegen.frontend.catalogue import read_directory, read_manifest
from codegen.resources import MANIFESTS
from codegen.runtime.device import describe_adapter, get_baseline_device, list_adapters
from tests.helpers import CORE, ROOT

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# No test may reach the real Hub or find the user's token. The mock Hub's fixture lifts this for itself.
for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING"))]:
    del os.environ[name]
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_TOKEN_PATH": str(Path(__file__).with_name("no-token"))}

# Chromium ships a second software driver. Vulkan's loader reads this when wgpu first asks for adapters.
SWIFTSHADER = Path("/usr/lib/chromium/vk_swiftshader_icd.json")
if SWIFTSHADER.exists():
    os.environ["VK_ADD_DRIVER_FILES"] = str(SWIFTSHADER)


def pytest_generate_tests(metafunc):
    """A test that takes `adapter` or `device` runs on every adapter of the machine."""
    if "adapter" in metafunc.fixturenames:
        names = [describe_adapter(adapter) for adapter in list_adapters()]
        metafunc.parametrize("adapter", names, ids=[name.split()[0].strip(":") for name in names])


@pytest.fixture
def device(adapter):
    return get_baseline_device(adapter)


@pytest.fixture(scope="session")
def built_once(tmp_path_factory, worker_id):
    """Builds ops into a named directory, unless another worker of this run has."""
    worker_directory = tmp_path_factory.getbasetemp()
    shared = worker_directory if worker_id == "master" else worker_directory.parent

    def build_once(name, ops):
        with FileLock(shared / f"{name}.lock"):
            # The index is written after all the bundles.
            if not (shared / name / "index.js").exists():
                build_bundles(ops, shared / name)
        return shared / name

    return build_once


@pytest.fixture(scope="session")
def dist(built_once):
    """The core ops, freshly built. Read only."""
    return built_once("dist", [read_manifest(MANIFESTS / f"{op_id}.toml") for op_id in CORE])


@pytest.fixture(scope="session")
def catalogue(built_once):
    """Every built-in op and example, freshly built. Read only."""
    return built_once("catalogue", [*read_directory(MANIFESTS), *read_directory(ROOT / "examples")])


@pytest.fixture
def scratch_dist(dist, tmp_path):
    return shutil.copytree(dist, tmp_path / "dist")
