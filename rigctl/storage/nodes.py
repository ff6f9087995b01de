"""zarr v3 metadata, replaced atomically, and tensorstore handles on arrays."""

import json
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from rigctl.core.files import patiently, write_atomically
from rigctl.errors import StorageError
from rigctl.model.streams import Stream

METADATA = "zarr.json"
_CHECKSUM = "metadata_crc32"
CHUNK_S = 0.5
_MAX_CHUNK_BYTES = 8 << 20  # larger buffers are mapped and zeroed anew for every chunk
_SPARSE_CHUNK_BYTES = 64 << 10
_inside_session = False


def write_node(path: Path, node: Mapping[str, Any]) -> None:
    attributes = {**node["attributes"], _CHECKSUM: _checksum(node)}
    path.mkdir(exist_ok=True)
    text = json.dumps({**node, "attributes": attributes}, allow_nan=False)
    write_atomically(path / METADATA, text.encode())


def is_intact(path: Path) -> bool:
    node = _read(path)
    return bool(node.get("attributes", {}).get(_CHECKSUM) == _checksum(node))


def read_node(path: Path) -> dict[str, Any]:
    return _unsigned(_read(path))


def _unsigned(node: Mapping[str, Any]) -> dict[str, Any]:
    attributes = {k: v for k, v in node.get("attributes", {}).items() if k != _CHECKSUM}
    return {**node, "attributes": attributes}


def _checksum(node: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps(_unsigned(node), sort_keys=True).encode())


def _read(path: Path) -> dict[str, Any]:
    try:
        node: dict[str, Any] = json.loads(patiently((path / METADATA).read_bytes))
    except (OSError, ValueError) as error:
        raise StorageError(f"{path / METADATA} is missing or damaged: {error}") from None
    return node


def exists(path: Path) -> bool:
    return (path / METADATA).is_file()


def write_group(path: Path, attributes: Mapping[str, Any] | None = None) -> None:
    write_node(path, {"zarr_format": 3, "node_type": "group", "attributes": attributes or {}})


def create_array(path: Path, stream: Stream, chunk_rows: int | None = None) -> None:
    """An empty array. Unless told, a chunk is half a second, which bounds what a kill loses."""
    if chunk_rows is None:
        rate_hz = stream.rate_hz or stream.frame_rate_hz
        chunk_rows = (
            round(rate_hz * CHUNK_S) if rate_hz else _SPARSE_CHUNK_BYTES // stream.row_bytes
        )
    chunk_rows = max(1, min(chunk_rows, _MAX_CHUNK_BYTES // stream.row_bytes))
    dtype = np.dtype(stream.dtype)
    blosc = {"cname": "lz4", "clevel": 1, "shuffle": "bitshuffle", "blocksize": 256 << 10}
    chunk_shape = [chunk_rows, *stream.row_shape]
    node = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": [0, *stream.row_shape],
        "data_type": dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk_shape}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": False if dtype.kind == "b" else 0,
        "codecs": [
            {"name": "bytes", "configuration": {"endian": "little"}},
            {"name": "blosc", "configuration": blosc | {"typesize": dtype.itemsize}},
            {"name": "crc32c"},  # blosc alone reads a flipped bit without complaint
        ],
        "dimension_names": [_own(stream, name) for name in stream.dimensions],
        "attributes": stream.model_dump(mode="json"),
    }
    write_node(path, node)


def _own(stream: Stream, dimension: str) -> str:
    """xarray takes a name to mean one length throughout a group, so most carry their array's."""
    shared = dimension in ("frame", "row", "column", "roi") or stream.name.endswith(".zarr")
    return dimension if shared else f"{stream.name}_{dimension}"


def chunk_rows_of(node: Mapping[str, Any]) -> int:
    return int(node["chunk_grid"]["configuration"]["chunk_shape"][0])


@contextmanager
def inside(session: Path) -> Iterator[Path]:
    """For a worker process: makes a session its working folder, and gives the path to use for it.

    Paths from there stay right if the session, or a folder above it, is renamed. Windows refuses
    such a rename instead.
    """
    global _inside_session
    os.chdir(session)
    _inside_session = True
    try:
        yield Path()
    finally:
        _inside_session = False
        os.chdir(session.anchor)


def open_array(path: Path, node: Mapping[str, Any]) -> Any:
    """The handle trusts `node`, so its length is ours to choose. A missing chunk is an error."""
    import tensorstore

    folder = path if _inside_session and not path.is_absolute() else path.resolve()
    spec = {
        "driver": "zarr3",
        "kvstore": {"driver": "file", "path": f"{folder.as_posix()}/"},
        "metadata": {key: value for key, value in node.items() if key != "attributes"},
        "store_data_equal_to_fill_value": True,
        "fill_missing_data_reads": False,
    }
    return tensorstore.open(spec, open=True, assume_metadata=True).result()
