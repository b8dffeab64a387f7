"""The model hub's client, and what to tell a user when the hub does not supply a file."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from harness.common.errors import InputError

_LOG_IN = "log in with `hf auth login`, or set HF_TOKEN"


class HubUnreachable(InputError):
    """The hub gave no answer, so nothing is known about the file."""


def hub() -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub

    return huggingface_hub


@contextmanager
def asking_the_hub(name: str, *, is_data_set: bool = False) -> Iterator[None]:
    """Turns whatever the client raises into advice. `name` is a hub id, or `owner/name:file`."""
    try:
        yield
    except Exception as error:  # the client raises errors of its HTTP library too
        raise _explained(name, error, "datasets/" * is_data_set + name.partition(":")[0]) from None


def _explained(name: str, error: Exception, page: str) -> InputError:
    from huggingface_hub import constants, errors

    if hub().is_offline_mode():
        return HubUnreachable(f"{name!r} is not in the model cache, and HF_HUB_OFFLINE forbids downloading it")
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS):
        cause = f"cannot write {name!r} to {constants.HF_HUB_CACHE}: {error.strerror}"
        return InputError(f"{cause}; set HF_HOME to a folder that you can write to, with enough room")
    # The client reports some refusals as a file that is not in the cache.
    answer = next((each for each in (error, error.__cause__) if isinstance(each, errors.HfHubHTTPError)), None)
    status = answer.response.status_code if answer else None
    if isinstance(answer, errors.GatedRepoError):
        ask = f"ask for access at {constants.ENDPOINT}/{page}"
        if status == 401:
            return InputError(f"{name!r} is gated, and you are not logged in: {ask}, and then {_LOG_IN}")
        return InputError(
            f"{name!r} is gated, and your account has no access to it: {ask} and wait until it is granted. "
            f"To use another account, {_LOG_IN}"
        )
    cause = (answer and answer.server_message) or str(error.__cause__ or error).strip().partition("\n")[0]
    message = f"{name!r} is not a folder or in the model cache, and the hub did not supply it ({cause})"
    if status == 403:
        return InputError(f"{message}. If it is gated, your token must be allowed to read gated repositories")
    if status == 401 or isinstance(answer, errors.RepositoryNotFoundError):
        return InputError(f"{message}. Check its name; if it is private or your token has expired, {_LOG_IN}")
    return (InputError if status == 404 else HubUnreachable)(message)
