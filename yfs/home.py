"""`$YFS_HOME`: the directory that holds an embedded cluster, and tells local clients about it."""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def current(cls) -> "Home":
        if chosen := os.environ.get("YFS_HOME"):
            return cls(Path(os.path.realpath(os.path.expanduser(chosen))))
        import platformdirs

        return cls(platformdirs.user_data_path("yfs").resolve())

    @property
    def cypress(self) -> Path:
        return self.path / "cypress"

    @property
    def rows(self) -> Path:
        return self.path / "rows"

    @property
    def chunks(self) -> Path:
        return self.path / "chunks"

    @property
    def token_file(self) -> Path:
        return self.path / "token"

    @property
    def address_file(self) -> Path:
        return self.path / "address"

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    @property
    def run(self) -> Path:
        """Lock files and mount points, which mean nothing once their processes have gone."""
        return self.path / "run"

    @property
    def scratch(self) -> Path:
        """Jobs' directories and shuffle data. Emptied when the cluster starts."""
        return self.path / "scratch"
