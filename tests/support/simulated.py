"""Replicas that only pretend to be models, for tests of scheduling and faults.

`python -m tests.support.simulated FOLDER ARGUMENTS...` is the `harness` command on such replicas. They log to
FOLDER, and hold back their replies while it has a file named `hold` whose number of calls has been reached.
"""

import asyncio
import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from harness.models import Reply, backends
from tests.support.server import default_script

OPEN_BACKEND = backends.open_backend


def events(folder, kind):
    logged = [json.loads(line) for path in folder.glob("*.log") for line in path.read_text().split("\n")[:-1]]
    return [event for event in logged if event["kind"] == kind]


@dataclass
class Simulation:
    folder: Path

    async def __call__(self, deployment):
        if not deployment.spec.is_local:
            return await OPEN_BACKEND(deployment)
        replica = SimulatedReplica(self.folder, deployment)
        replica.log("load", gpus=os.environ.get("CUDA_VISIBLE_DEVICES"), node=os.environ.get("HARNESS_NODE_IP"))
        return replica


class SimulatedReplica:
    def __init__(self, folder, deployment):
        self._folder = folder
        self._name = deployment.spec.label

    def log(self, kind, **details):
        with (self._folder / f"{os.getpid()}.log").open("a") as file:
            print(json.dumps({"kind": kind, "model": self._name, "pid": os.getpid(), **details}), file=file)

    async def generate(self, request):
        texts = [message.text for message in request.messages]
        await asyncio.sleep(0.02)
        if "POISON" in texts[-1]:
            os._exit(1)
        while self._is_held():
            await asyncio.sleep(0.05)
        self.log("call", texts=texts)
        schema = request.schema or {"properties": {"choice": {"enum": request.choices}} if request.choices else {}}
        form = {"json_schema": {"schema": schema}}
        return Reply(default_script({"messages": [self._name, *texts], "seed": request.seed, "response_format": form}))

    def _is_held(self):
        try:
            return int((self._folder / "hold").read_text()) <= len(events(self._folder, "call"))
        except FileNotFoundError:
            return False

    async def close(self):
        self.log("close")


if __name__ == "__main__":
    from harness.cli import main
    from tests.support import simulated

    backends.open_backend = simulated.Simulation(Path(sys.argv.pop(1)))
    main()
