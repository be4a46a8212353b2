"""Where the shipped shaders and models are."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel holds both folders inside the package; a checkout has them beside it.
_DATA = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent

SHADERS = _DATA / "shaders"
MODELS = _DATA / "models"
