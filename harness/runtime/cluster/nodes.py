"""Starting and joining Ray clusters: private, with token authentication, and with no telemetry.

A node is ended through its own process ids. `ray stop` would end every Ray process on the machine.
"""

import ipaddress
import logging
import os
import secrets
import signal
import site
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from harness.common.errors import InputError, RunAborted
from harness.common.files import socket_folder
from harness.common.guardian import Guardian
from harness.common.hashing import digest
from harness.serving.hardware import cores
from harness.store.folder import RunFolder, replace_file

log = logging.getLogger(__name__)

START_SECONDS = 300.0
_WAIT_FOR_HEAD_SECONDS = 1800.0
_OBJECT_STORE_BYTES = 256 << 20
_LOOPBACK = "127.0.0.1"
# Where grpc is installed, as it is with vLLM, a head also serves Ray Client on a fixed port. No flag turns that off.
_RAY_COMMAND = "import sys; sys.modules['grpc'] = None; from ray.scripts.scripts import main; main()"


@contextmanager
def own_cluster(gpus: int, nodes: int, folder: RunFolder) -> Iterator[None]:
    """Start a head here and connect to it. The other `nodes` join through `follow`."""
    ip = _LOOPBACK if nodes == 1 else _node_ip()
    if nodes == 1:  # Ray reads the token once per process, so later runs keep it
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    notice = _address_file(folder)
    _refuse_failed_nodes()
    _configure(ip)
    import ray

    def have_joined() -> bool:
        _refuse_failed_nodes()
        return bool(sum(node["Alive"] for node in ray.nodes()) >= nodes)

    head = ["--head", "--port=0", f"--node-ip-address={ip}", "--include-dashboard=false"]
    with ExitStack() as stack:
        address, _ = stack.enter_context(_node(head, gpus))
        stack.enter_context(_connection(address))
        if nodes > 1:
            replace_file(notice, address.encode())
            stack.callback(notice.unlink, missing_ok=True)
            log.info("waiting for %d more nodes", nodes - 1)
            if not _wait(have_joined, START_SECONDS):
                raise RunAborted(f"only {len(ray.nodes())} of {nodes} nodes joined within {START_SECONDS:g} s")
        yield


def _refuse_failed_nodes() -> None:
    """Abort the run if the Slurm job's script has noted, in $HARNESS_NODE_FAULTS, a node that it could not start."""
    path = Path(os.environ.get("HARNESS_NODE_FAULTS", ""))
    if path.is_file() and (faults := path.read_text(errors="replace").splitlines()):
        raise RunAborted(f"a node will not join: {faults[0]}; its own message is in the job's log")


@contextmanager
def joined_cluster(address: str) -> Iterator[None]:
    """Connect to a cluster that the user runs, with the user's token. It is left running."""
    host, _, port = address.rpartition(":")
    if not host or not port.isdigit() or "/" in host:
        raise InputError(f"address: expected HOST:PORT of a Ray head, not {address!r}")
    try:
        # Ray itself would go on trying for many minutes.
        with socket.create_connection((host.strip("[]"), int(port)), timeout=10) as probe:
            _configure(probe.getpeername()[0])
    except (OSError, OverflowError) as error:
        raise InputError(f"address: nothing answers at {address}: {error}") from None
    with ExitStack() as stack:
        try:
            stack.enter_context(_connection(address))
        except Exception as error:
            cause = str(error).strip().splitlines()[0]
            raise InputError(
                f"address: cannot join {address}; run on one of its nodes, with its token in RAY_AUTH_TOKEN ({cause})"
            ) from None
        yield


def follow(folder: RunFolder, gpus: int) -> None:
    """Lend this machine to the run that has the same token, until that run ends."""
    notice = _address_file(folder)
    if not _wait(notice.exists, _WAIT_FOR_HEAD_SECONDS):
        raise RunAborted(f"no run with this token started in {folder.path} within {_WAIT_FOR_HEAD_SECONDS:g} s")
    address = notice.read_text()
    _configure(address.rpartition(":")[0])
    own_ip = [f"--node-ip-address={ip}"] if (ip := os.environ.get("HARNESS_NODE_IP")) else []
    with _node([f"--address={address}", *own_ip], gpus) as (_, process):
        log.info("joined %s", address)
        _wait(lambda: process.poll() is not None or not notice.exists(), float("inf"))


def _address_file(folder: RunFolder) -> Path:
    """Named after the token's hash, so that another job's file, or a stale one, is never taken for it."""
    if not (token := os.environ.get("RAY_AUTH_TOKEN")):
        raise InputError("several nodes need one secret in RAY_AUTH_TOKEN, the same on each")
    return folder.leases / f"ray-{digest(token)[:16]}.address"


def _node_ip() -> str:
    try:
        ip = os.environ.get("HARNESS_NODE_IP") or socket.gethostbyname(socket.gethostname())
    except OSError:
        ip = _LOOPBACK
    if _is_loopback(ip):
        raise InputError("set HARNESS_NODE_IP to an address of this host that other nodes can reach")
    return ip


def _is_loopback(ip: str) -> bool:
    try:
        return ipaddress.ip_address(ip).is_loopback
    except ValueError:
        raise InputError(f"HARNESS_NODE_IP: expected an IP address, not {ip!r}") from None


def _configure(head_ip: str) -> None:
    outward = not _is_loopback(head_ip)
    os.environ.update(
        RAY_USAGE_STATS_ENABLED="0",
        RAY_AUTH_MODE="token",
        # Despite its name this works on Linux. Without it, Ray replaces 127.0.0.1 with the outward address.
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=str(int(outward)),
        RAY_COLOR_PREFIX="0",
    )
    if constants := sys.modules.get("ray._private.ray_constants"):  # the user's program imported Ray before
        vars(constants)["ENABLE_RAY_CLUSTER"] = outward


@contextmanager
def _node(arguments: list[str], gpus: int) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """Ray's processes, on free ports and in a folder of their own, so that two jobs can share a machine."""
    scratch = socket_folder()
    # Without this file in its home, Ray queries cloud metadata addresses, even with usage statistics off.
    (scratch / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    environment = os.environ | {"HOME": str(scratch), "PYTHONUSERBASE": site.getuserbase(), "RAY_TMPDIR": str(scratch)}
    environment.pop("RAY_ADDRESS", None)
    command = [
        *(sys.executable, "-c", _RAY_COMMAND, "start", "--block", *arguments),
        *(f"--num-cpus={min(cores(), 8)}", f"--num-gpus={gpus}", f"--object-store-memory={_OBJECT_STORE_BYTES}"),
        *("--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0", f"--temp-dir={scratch}"),
    ]
    output, written = scratch / "start.log", scratch / "ray_current_cluster"
    with closing(Guardian(scratch)) as guardian, output.open("wb") as file:
        process = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
        )
        guardian.watch(process.pid)
        _wait(lambda: process.poll() is not None or (written.exists() and written.stat().st_size > 0), START_SECONDS)
        if process.poll() is not None or not written.exists():
            raise RunAborted(f"Ray did not start: {output.read_text(errors='replace').strip()[-1000:]}")
        yield written.read_text().strip(), process
    process.poll()


@contextmanager
def _connection(address: str) -> Iterator[None]:
    import ray

    if ray.is_initialized():
        raise InputError(
            "this process is already connected to Ray; call ray.shutdown(), and pass the cluster's address"
        )
    terminate = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address=address, logging_level=logging.ERROR)
        if threading.current_thread() is threading.main_thread():  # Ray's handler would exit without cleaning up
            signal.signal(signal.SIGTERM, terminate)
        yield
    finally:
        ray.shutdown()


def _wait(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True
