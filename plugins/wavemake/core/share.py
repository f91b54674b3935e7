"""The rules, workflows, example configs, environments and profiles that ship with the package."""

from pathlib import Path


def share_path(relative: str = "") -> Path:
    package = Path(__file__).resolve().parents[1]
    root = package / "share" if (package / "share").is_dir() else package.parents[1]
    return root / relative
