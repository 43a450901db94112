"""The directories of the templates and the built-in manifests."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel has them inside the package, a checkout beside it.
_ROOT = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent

TEMPLATES = _ROOT / "templates"
MANIFESTS = _ROOT / "manifests"
