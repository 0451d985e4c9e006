"""A cluster on this machine's loopback: `python -m sealstone.spark.trial --tables DIR`.

It has a Spark master, and for each worker a `sealstone serve` and a Spark worker with one core.
"""

import argparse
import contextlib
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyspark

from .._arguments import StrPath
from ..errors import Error, OperationalError

HOST = "127.0.0.1"
DEFAULT_PORT = 7343
_START_SECONDS = 120
_STOP_SECONDS = 20


@dataclass(frozen=True)
class Trial:
    #: That of each worker. The first is also the lead.
    addresses: list[str]
    #: What `SPARK_CONF_DIR` must be for a session to find the master.
    folder: Path
    #: The process of each `sealstone serve`.
    servers: list[subprocess.Popen[str]]

    @property
    def server_section(self) -> str:
        """What an agreement must say to run here."""
        workers = ", ".join(f'"{address}"' for address in self.addresses)
        return f'[server]\naddress = "{self.addresses[0]}"\nworkers = [{workers}]\n'


@contextlib.contextmanager
def start(
    tables: StrPath,
    folder: StrPath,
    *,
    workers: int = 2,
    port: int = DEFAULT_PORT,
    serve_flags: Sequence[str] = (),
) -> Iterator[Trial]:
    """Runs a cluster until the block ends. `folder` gets its settings, its logs and Spark's files.

    The servers listen from `port` on, or with 0 on any that are free.
    """
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise OperationalError("Spark needs Java 17 or later; install it, or set JAVA_HOME")
    folder = Path(folder).absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        trial = stack.enter_context(serve(tables, folder, workers, port, serve_flags))
        _start_spark(stack, folder, workers)
        yield trial


@contextlib.contextmanager
def serve(
    tables: StrPath, folder: Path, workers: int, port: int = 0, flags: Sequence[str] = ()
) -> Iterator[Trial]:
    """The same without Spark, for a session that you have already. `folder` must exist."""
    if workers < 1:
        raise OperationalError("a cluster needs a worker")
    command = [sys.executable, "-m", "sealstone", "serve", "--tables", os.fspath(tables), *flags]
    if not any(flag.startswith("--threads") for flag in flags):
        command += ["--threads", str(max(1, (os.cpu_count() or 1) // workers))]
    with contextlib.ExitStack() as stack:
        addresses, servers = [], []
        for number in range(workers):
            listen = ["--listen", f"{HOST}:{port and port + number}"]
            logs = ["--logs", str(folder / f"audit-{number}")]
            log = folder / f"serve-{number}.log"
            server = stack.enter_context(_process([*command, *listen, *logs], log, is_heard=True))
            if not (line := server.stdout.readline() if server.stdout else ""):
                raise _failure("a server", log)
            addresses.append(line.split()[-1])
            servers.append(server)
        yield Trial(addresses, folder, servers)


def _start_spark(stack: contextlib.ExitStack, folder: Path, workers: int) -> None:
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]
    url = f"spark://{HOST}:{port}"
    settings = {
        "spark.master": url,
        "spark.driver.host": HOST,
        "spark.driver.bindAddress": HOST,
        "spark.pyspark.python": sys.executable,
        "spark.local.dir": folder / "local",
        "spark.executor.cores": 1,
        "spark.cores.max": workers,
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.ui.enabled": "false",
        # Other users of this machine can reach its loopback too.
        "spark.authenticate": "true",
        "spark.authenticate.secret": secrets.token_hex(),
        "spark.master.rest.enabled": "false",
        "spark.ui.killEnabled": "false",
    }
    path = folder / "spark-defaults.conf"
    path.unlink(missing_ok=True)
    path.touch(mode=0o600)
    path.write_text("".join(f"{name} {value}\n" for name, value in settings.items()), "utf-8")
    home = Path(os.environ.get("SPARK_HOME") or Path(pyspark.__file__).parent)
    environment = os.environ | {
        # A session that `spark-submit` has not started asks its executors for `python3`.
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()]),
        "SPARK_HOME": str(home),
        "SPARK_CONF_DIR": str(folder),
        "SPARK_LOCAL_IP": HOST,
        "SPARK_LOCAL_DIRS": str(folder / "local"),
    }

    def daemon(name: str, log: Path, *arguments: str) -> subprocess.Popen[str]:
        command = [str(home / "bin/spark-class"), f"org.apache.spark.deploy.{name}"]
        command += ["--host", HOST, "--webui-port", "0", *arguments]
        return stack.enter_context(_process(command, log, environment=environment))

    master = daemon("master.Master", folder / "master.log", "--port", str(port))
    deadline = time.monotonic() + _START_SECONDS
    while not _is_listening(port):
        if master.poll() is not None or time.monotonic() > deadline:
            raise _failure("Spark's master", folder / "master.log")
        time.sleep(0.1)
    for number in range(workers):
        work = ["--work-dir", str(folder / f"work-{number}")]
        daemon("worker.Worker", folder / f"worker-{number}.log", "--cores", "1", *work, url)


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _failure(what: str, log: Path) -> OperationalError:
    last_lines = log.read_text(errors="replace").splitlines()[-1:]
    return OperationalError(f"{what} has not started; {log} ends with: {''.join(last_lines)}")


@contextlib.contextmanager
def _process(
    command: list[str],
    log: Path,
    *,
    is_heard: bool = False,
    environment: dict[str, str] | None = None,
) -> Iterator[subprocess.Popen[str]]:
    with log.open("w") as errors:
        output = subprocess.PIPE if is_heard else errors
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            env=environment,
            text=True,
        )
    with process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m sealstone.spark.trial",
        description="Run a cluster on this machine, until Ctrl-C. Other flags go to each server.",
    )
    parser.add_argument("--tables", required=True, metavar="DIR", help="the encrypted tables")
    parser.add_argument("--folder", default="trial", metavar="DIR", help="for settings and logs")
    parser.add_argument("--workers", type=int, default=2, metavar="N")
    parser.add_argument("--port", type=int, default=DEFAULT_PORT, help="that of the first server")
    given, flags = parser.parse_known_args()
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        with start(
            given.tables, given.folder, workers=given.workers, port=given.port, serve_flags=flags
        ) as trial:
            print(f"The agreement needs:\n\n{trial.server_section}")
            print(f"A Spark session needs SPARK_CONF_DIR={trial.folder}", flush=True)
            while True:
                signal.pause()
    except KeyboardInterrupt:
        pass
    except (Error, OSError) as error:
        sys.exit(f"sealstone: error: {error}")


if __name__ == "__main__":
    main()
