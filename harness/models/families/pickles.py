"""Reading pickled checkpoints without running their code: all but tensors and containers become inert records."""

import pickle
import zipfile
import zlib
from collections import OrderedDict
from io import BytesIO
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any, ClassVar

import numpy as np
import torch
from safetensors import SafetensorError, safe_open

_ALLOWED: dict[tuple[str, str], Any] = {
    ("collections", "OrderedDict"): OrderedDict,
    ("torch._utils", "_rebuild_tensor_v2"): torch._utils._rebuild_tensor_v2,
    ("torch._utils", "_rebuild_parameter"): lambda tensor, *_: tensor,
}


class Inert:
    """Stands in for any other class or function, and keeps what it was given."""

    name = ""
    state: Any = None

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        return

    def extend(self, items: Any) -> None:
        return


def _look_up(module: str, name: str) -> Any:
    return _ALLOWED.get((module, name)) or type("Inert", (Inert,), {"name": name})


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return _look_up(module, name)


def load_tensors(path: Path, prefixes: str | tuple[str, ...] = "") -> dict[str, torch.Tensor]:
    """The tensors whose names start with one of `prefixes`. The rest of the file is not read."""
    if path.suffix != ".safetensors":
        return {key: tensor for key, tensor in load_checkpoint(path).items() if key.startswith(prefixes)}
    try:
        with safe_open(path, "pt") as file:
            return {key: file.get_tensor(key) for key in file.offset_keys() if key.startswith(prefixes)}
    except SafetensorError as error:
        raise ValueError(f"{path} is damaged, or is not a checkpoint: {error}") from None


def load_checkpoint(path: Path) -> Any:
    """A safetensors file or a file of `torch.save`."""
    if path.suffix == ".safetensors":
        return load_tensors(path)
    if is_zip := zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith("constants.pkl") for name in archive.namelist()):
                raise ValueError(f"{path} is a TorchScript program, and not a checkpoint")
    inert = SimpleNamespace(__name__="inert", Unpickler=_Unpickler, load=lambda file, **k: _Unpickler(file, **k).load())
    try:
        return torch.load(path, map_location="cpu", pickle_module=inert, weights_only=False, mmap=is_zip)
    except (pickle.UnpicklingError, EOFError, RuntimeError) as error:
        raise ValueError(f"{path} is damaged, or is not a checkpoint: {error}") from None


def plain(value: Any) -> Any:
    """Settings that were pickled as an argparse namespace or as OmegaConf nodes, as dicts and values."""
    if isinstance(value, Inert):
        state = value.state if isinstance(value.state, dict) else {}
        return plain(state.get("_content", state.get("_val", state)))
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items() if not str(key).startswith("_")}
    return value


class _JoblibUnpickler(pickle._Unpickler):
    """joblib writes an array's bytes into the stream, straight after the record that describes it."""

    dispatch: ClassVar[dict[int, Any]] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._file = file

    def find_class(self, module: str, name: str) -> Any:
        return _look_up(module, name)

    def _build(self) -> None:
        self._usual_build()
        if isinstance(wrapper := self.stack[-1], Inert) and wrapper.name == "NumpyArrayWrapper":
            facts = wrapper.state
            dtype = np.dtype(facts["dtype"].state[1] + facts["dtype"].arguments[0])
            if facts.get("numpy_array_alignment_bytes") is not None:
                self._file.read(self._file.read(1)[0])
            data = self._file.read(int(np.prod(facts["shape"])) * dtype.itemsize)
            self.stack[-1] = np.frombuffer(data, dtype).reshape(facts["shape"], order=facts["order"])

    _usual_build = dispatch[pickle.BUILD[0]]
    dispatch[pickle.BUILD[0]] = _build


def load_centres(path: Path) -> torch.Tensor:
    """The cluster centres of a scikit-learn k-means model that joblib saved."""
    data = path.read_bytes()
    try:
        if data.startswith((b"\x78", b"\x1f\x8b")):
            data = zlib.decompress(data, wbits=zlib.MAX_WBITS | 32)
        return torch.tensor(_JoblibUnpickler(BytesIO(data)).load().state["cluster_centers_"], dtype=torch.float32)
    except Exception as error:
        raise ValueError(f"{path} is not a k-means model saved by joblib ({error!r})") from None
