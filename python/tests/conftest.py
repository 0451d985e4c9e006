import contextlib
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Each test has an empty folder, with the samples, and records of its own."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "samples").symlink_to(ROOT / "samples")


@pytest.fixture
def serve():
    """Starts `sealstone serve` with some flags, and returns its address."""
    with contextlib.ExitStack() as stack:

        def start(*flags):
            command = [sys.executable, "-m", "sealstone", "serve", "--listen", "127.0.0.1:0"]
            server = subprocess.Popen([*command, *flags], stdout=subprocess.PIPE, text=True)
            stack.enter_context(server)
            stack.callback(server.kill)
            return server.stdout.readline().split()[-1]

        yield start


@pytest.fixture
def manual():
    """The blocks of a page of the manual, each with its language."""

    def blocks(page):
        parts = (ROOT / "docs" / page).read_text().split("```")[1::2]
        return [tuple(part.split("\n", 1)) for part in parts]

    return blocks


@pytest.fixture
def script():
    """Runs Python in a process of its own, which must end well, and returns its output."""

    def run(text):
        done = subprocess.run(
            [sys.executable, "-c", text], capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
