"""A folder of results that can be written again: the last run's files go, and nobody else's are touched."""

import hashlib
import json
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from trajmix.data.frames import quoted
from trajmix.data.write import PathLike, atomic_path, check_outputs, write_text
from trajmix.errors import TrajmixError

LEDGER = ".trajmix-files.json"  # the checksums that each of our files may have


@dataclass(frozen=True)
class Folder:
    path: Path
    inputs: Sequence[PathLike] = ()

    def check(self, names: Collection[str]) -> None:
        """Refuse to go on if these files, or those of the last run, could not be replaced without loss."""
        for parent in {self.path, *((self.path / name).parent for name in names)}:
            _require_room(parent)
        ledger = self._ledger()
        names = list(dict.fromkeys([*names, *ledger]))
        check_outputs([self.path / name for name in names], inputs=self.inputs)
        foreign = [name for name in names if (self.path / name).exists() and not self._is_ours(name, ledger)]
        if foreign:
            raise TrajmixError(
                f'"{self.path}" holds {quoted(foreign)}, which trajmix did not write or which changed since it did. '
                "Nothing was overwritten. Move or rename what you want to keep, or choose another folder."
            )

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        """An empty folder to fill. Only if the block finishes do its files take the place of the last run's."""
        self.path.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".partial-", dir=self.path) as temporary:
            yield (staged := Path(temporary))
            files = {file.relative_to(staged).as_posix(): file for file in sorted(staged.rglob("*")) if file.is_file()}
            try:
                self.check(files)
            except TrajmixError as error:  # these names were not known before the work, which must not be lost
                kept = staged.rename(staged.with_name(staged.name.replace(".partial", "results")))
                raise TrajmixError(f'{error} The new results are in "{kept}".') from None
            old, new = self._ledger(), {name: [_checksum(file)] for name, file in files.items()}
            # Both runs are on record until the end, so that an interruption leaves nothing that looks foreign.
            self._record({name: [*old.get(name, ()), *new.get(name, ())] for name in old | new})
            for name in old.keys() - new.keys():
                self._remove(name)
            for name, file in files.items():
                with atomic_path(self.path / name) as partial:
                    partial.write_bytes(file.read_bytes())
            self._record(new)

    def _ledger(self) -> dict[str, list[str]]:
        try:
            ledger = json.loads((self.path / LEDGER).read_bytes())
            return {name: list(sums) for name, sums in ledger.items() if self._holds(name)}
        except (FileNotFoundError, ValueError, TypeError, AttributeError):
            return {}  # then no file is known to be ours

    def _holds(self, name: str) -> bool:
        return (self.path / name).resolve().is_relative_to(self.path.resolve())

    def _is_ours(self, name: str, ledger: Mapping[str, list[str]]) -> bool:
        return name in ledger and _checksum(self.path / name) in ledger[name]

    def _record(self, ledger: Mapping[str, list[str]]) -> None:
        write_text(self.path / LEDGER, json.dumps(ledger, indent=1))

    def _remove(self, name: str) -> None:
        (file := self.path / name).unlink(missing_ok=True)
        with suppress(OSError):
            file.parent.rmdir()  # only if it is now empty


def _require_room(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise TrajmixError(f'"{nearest}" is a file, but the results need a folder there. Choose another folder.')
    if not os.access(nearest, os.W_OK):
        raise TrajmixError(f'"{nearest}" cannot be written to. Choose another folder for the results.')


def _checksum(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()
