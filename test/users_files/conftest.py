from dataclasses import dataclass
from pathlib import Path

import pytest
from shard_files import read_records, read_split
from support import manifest, trainer


@dataclass
class Packed:
    folder: Path
    log: str

    @property
    def warnings(self):
        return "\n".join(line for line in self.log.splitlines() if line.startswith("warning:"))

    def attributes(self, split="train"):
        return manifest(self.folder / split)["attributes"]

    def by_name(self, split="train"):
        return read_split(self.folder / split)

    def records(self, split="train"):
        return read_records(self.folder / split)

    def sizes(self):
        return {path.parent.name: manifest(path.parent)["samples"] for path in self.folder.glob("*/manifest.json")}


@pytest.fixture
def pack(tmp_path):
    """Packs into a new folder each time."""
    made = []

    def run(kind, source, *flags, **options):
        made.append(tmp_path / f"data{len(made)}")
        return Packed(made[-1], trainer("pack", kind, source, "-o", made[-1], *flags, **options).stdout)

    return run
