"""Keeping each evaluation, so that a deterministic optimiser can be run again up to where it stopped."""

import hashlib
import os
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

type Arrays = dict[str, np.ndarray]


class Replay:
    """Without a folder, only the last evaluation is kept."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._last: tuple[str, Arrays] = "", {}
        self.computed = self.replayed = 0

    def recall(self, kind: str, arguments: list[np.ndarray], compute: Callable[[], Arrays]) -> Arrays:
        # Another machine's optimiser may differ in the last digits.
        digest = hashlib.sha256(b"".join(np.asarray(part, np.float32).tobytes() for part in arguments))
        name = f"{kind}-{digest.hexdigest()[:32]}.npz"
        if name != self._last[0]:
            self._last = name, self._load(name) or self._save(name, compute())
        return self._last[1]

    def _load(self, name: str) -> Arrays | None:
        if self._folder is None:
            return None
        try:
            with np.load(self._folder / name) as archive:
                arrays = dict(archive)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):  # not there, or cut short by a crash
            return None
        self.replayed += 1
        return arrays

    def _save(self, name: str, arrays: Arrays) -> Arrays:
        self.computed += 1
        if self._folder:
            draft = self._folder / f"{os.urandom(8).hex()}.draft"
            with draft.open("wb") as file:
                np.savez(file, allow_pickle=False, **arrays)
            draft.replace(self._folder / name)
        return arrays
