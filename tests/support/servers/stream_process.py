"""Runs `tocsin stream` on an HDFS home."""

from tests.support.commands import TOCSIN_COMMAND
from tests.support.servers.server_process import ServerProcess
from tocsin.warehouse import Warehouse


class HdfsStreamProcess(ServerProcess):
    """The stream of `home`, configured by the tocsin.toml in `directory`."""

    def __init__(self, directory, home):
        self.warehouse = Warehouse.open(home, create=True)
        command = [*TOCSIN_COMMAND, "stream", "--home", home]
        super().__init__(directory, command, lambda: "Watching" in self.read_log())

    def stop(self):
        self.process.terminate()
        assert self.process.wait(120) == 0, self.read_log()


def is_landing_drained(storage):
    """Return whether every landed file in `storage` is archived."""
    # Listed twice, since one pass can miss a file that is being renamed.
    return not any(any(storage.walk_files(directory)) for directory in ("landing", "intake") * 2)
