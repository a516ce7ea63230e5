"""On a command's PYTHONPATH, kills its process group after a chosen number of durable steps.

Every durable step ends in a rename. The file $KILL_SWITCH holds that number, or a prefix of the
path that the last step writes. It applies to the process with an argument that ends in
$KILL_WORD, by default the stream's driver.
"""

import os
import signal
import sys
from pathlib import Path

_DURABLE_DIRECTORIES = ("/intake/", "/warehouse/", "/outbox/", "/archive/", "/model/")
_original_replace = os.replace


def replace_and_count_step(source, target):
    _original_replace(source, target)
    switch_path = Path(os.environ["KILL_SWITCH"])
    step = str(target).removeprefix(str(switch_path.parent))
    if switch_path.exists() and any(directory in step for directory in _DURABLE_DIRECTORIES):
        trigger = switch_path.read_text()
        if trigger.isdigit():
            switch_path.write_text(str(int(trigger) - 1))
        should_kill = trigger == "1" or (trigger.startswith("/") and step.startswith(trigger))
        # Not through stderr: the JVM relays that, and would be killed before it did.
        with switch_path.parent.with_suffix(".log").open("a") as log:
            print("Killed after writing" if should_kill else "Wrote", step, file=log)
        if should_kill:
            switch_path.unlink()
            os.killpg(0, signal.SIGKILL)


if any(word.endswith(os.environ.get("KILL_WORD", "stream.py")) for word in sys.orig_argv):
    os.replace = replace_and_count_step
