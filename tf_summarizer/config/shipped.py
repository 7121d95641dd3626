"""The configs that come with the package."""

import ast
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent
# setup.py copies the top-level folder into an installed package. A checkout has only the original.
_FOLDER = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def shipped_configs() -> dict[str, Path]:
    """Each file by its name, such as `draft_refine` or `paper/presumm`."""
    files = sorted(_FOLDER.rglob("*.py"), key=lambda file: (len(file.parts), file))
    return {file.relative_to(_FOLDER).with_suffix("").as_posix(): file for file in files}


def purpose(file: Path) -> str:
    """The first line of a config's docstring."""
    return (ast.get_docstring(ast.parse(file.read_text("utf-8"))) or "").partition("\n")[0]
