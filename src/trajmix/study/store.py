"""Finished blocks on disk, so that a study resumes where it stopped and never mixes designs."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trajmix import __version__
from trajmix.data.write import atomic_path, write_text
from trajmix.errors import TrajmixError
from trajmix.study.design import Design
from trajmix.study.replicates import Records, Task
from trajmix.study.setting import Setting

FORMAT = 1  # of the manifest and the blocks
WRITER = {"format": FORMAT, "version of trajmix": __version__}


@dataclass(frozen=True, eq=False)
class Store:
    folder: Path
    design: Design

    @classmethod
    def open(cls, out: Path, design: Design) -> "Store":
        """Only the title and the number of replicates may differ from the design that began the folder."""
        folder = out / "blocks"
        manifest, identity = folder / "design.json", json.loads(json.dumps(_identity(design), default=str))
        try:
            if not manifest.exists() and not any(folder.glob("*.parquet")):
                write_text(manifest, json.dumps(identity, indent=1))
        except OSError as error:
            raise TrajmixError(
                f'Results cannot be saved in "{out}": {error.strerror}. Choose another folder.'
            ) from None
        if held := _other_results(manifest, identity):
            raise TrajmixError(f'"{out}" holds {held}. Choose another folder, or delete "{folder}" to start afresh.')
        return cls(folder, design)

    def load(self, task: Task) -> Records | None:
        """None unless the whole block is there and intact."""
        try:
            paths = (self._path(task, name) for name in Records._fields)
            return Records(*(pd.read_parquet(path, page_checksum_verification=True) for path in paths))
        except (OSError, ValueError):
            return None

    def save(self, task: Task, records: Records) -> None:
        for name, frame in records._asdict().items():
            with atomic_path(self._path(task, name)) as partial:
                frame.to_parquet(partial, index=False, write_page_checksum=True)

    def _path(self, task: Task, table: str) -> Path:
        model = list(self.design.settings[task.setting - 1].candidates).index(task.model) + 1
        return self.folder / f"s{task.setting}-m{model}-r{task.replicates[0]}-{task.replicates[-1]}-{table}.parquet"


def _other_results(manifest: Path, identity: dict[str, Any]) -> str | None:
    """What the folder holds, unless it is this study."""
    try:
        begun = json.loads(manifest.read_text("utf-8"))
        writer = {key: begun.get(key) for key in WRITER}
    except (OSError, ValueError, AttributeError):
        return f"results of an unknown design ({manifest.name} is missing or damaged)"
    if writer != WRITER:
        return "results of another version (format {}, trajmix {})".format(*writer.values())
    differences = _differences(begun, identity, "")
    return f"results of another design (it differs in {differences[0]})" if differences else None


def _identity(design: Design) -> dict[str, Any]:
    settings = {f"setting {number}": _described(one) for number, one in enumerate(design.settings, 1)}
    return {**WRITER, "seed": design.seed, "settings": len(settings), **settings}


def _described(setting: Setting) -> dict[str, Any]:
    mixture = setting.source.mixture
    described = mixture.describe(mixture.theta[None])
    return {
        "population": repr(setting.source.model),
        "parameters": {f"{outcome} {one.part} {one.name}": one.value[:, 0].tolist() for outcome, one in described},
        "sample": setting.source.cohort.model_dump(),
        "analysis": setting.analysis.model_dump(exclude={"criteria"}),
        "models": [[name, repr(candidate.model)] for name, candidate in setting.candidates.items()],
    }


def _differences(begun: Any, now: Any, key: str) -> list[str]:
    """The keys at which they differ by more than rounding, which varies between machines."""
    if isinstance(begun, dict) and isinstance(now, dict):
        inner = (_differences(begun.get(one), now.get(one), f"{key}, {one}".lstrip(", ")) for one in now | begun)
        return [found for own in inner for found in own]
    if isinstance(begun, list) and isinstance(now, list) and len(begun) == len(now):
        return [found for pair in zip(begun, now, strict=True) for found in _differences(*pair, key)]
    if isinstance(begun, float) and isinstance(now, float):
        return [] if np.isclose(begun, now, rtol=1e-9, atol=1e-11, equal_nan=True) else [key]
    return [] if begun == now else [key]
