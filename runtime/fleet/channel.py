"""A channel: the static files from which devices fetch a release.

release.json     a few bytes that name the index; the only file that is ever replaced
parts/HASH.bin   compressed with zlib, and named by the SHA-256 of what they unpack to: the index,
                 which holds the manifest and lists each file's parts, and those parts

Everything that is read from a channel is checked, since it may be damaged or not a channel at all.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

from pydantic import Field, ValidationError, model_validator

from ...toolkit.common.errors import FewsightError, UsageError
from ...toolkit.common.files import digest
from ...toolkit.model.manifest import FORMAT_VERSION, Manifest, Release
from ...toolkit.model.record import Record
from ..sources.addresses import escaped
from .parts import MAX_PART_BYTES

if TYPE_CHECKING:  # It takes 13 MB, which only a channel on a web server should cost.
    import httpx

POINTER = "release.json"
PARTS = "parts"
MAX_MODEL_BYTES = 8 * 10**9

_MAX_POINTER_BYTES = 4096
_MAX_INDEX_BYTES = 10**8

Hash = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Parsed = TypeVar("Parsed", bound=Record)


class Pointer(Record):
    format: Literal["fewsight channel 1"]
    model: str = Field(pattern=r"^[0-9a-f]{12}$")
    format_version: int  # the model's
    digest: Hash  # as in `Release`
    index: tuple[Hash, Annotated[int, Field(gt=0, le=_MAX_INDEX_BYTES)]]

    @property
    def release(self) -> Release:
        return Release(model=self.model, digest=self.digest)


class Index(Record):
    manifest: Manifest
    # For each file's name, the hash and the size of each of its parts.
    parts: dict[str, list[tuple[Hash, Annotated[int, Field(gt=0, le=MAX_PART_BYTES)]]]]

    @model_validator(mode="after")
    def _check_sizes(self) -> Index:
        files = self.manifest.files.values()
        if sum(file.size for file in files) > MAX_MODEL_BYTES:
            raise ValueError(f"the model is past the limit of {MAX_MODEL_BYTES // 10**9} GB")
        if any(sum(size for _, size in self.parts.get(f.name, ())) != f.size for f in files):
            raise ValueError("the parts of a file do not add up to its size")
        return self


def is_url(address: str) -> bool:
    return re.match(r"\w\w+://", address) is not None


def part_name(part_hash: str) -> str:
    return f"{PARTS}/{part_hash}.bin"


class Channel:
    """Reads a channel from a folder or a web server. Close it to end its connection."""

    def __init__(self, address: str) -> None:
        self.name = address  # without a password or a token
        self.fetched_bytes = 0
        self._folder = Path(address).absolute()
        self._url = _checked_url(address) if is_url(address) else None
        self._client: httpx.Client | None = None
        if self._url:
            self.name = str(self._url.copy_with(username=None, password=None, query=None))

    def close(self) -> None:
        if self._client:
            self._client.close()
        self._client = None

    def pointer(self) -> Pointer:
        pointer = self._parsed(Pointer, self._read(POINTER, _MAX_POINTER_BYTES))
        if pointer.format_version > FORMAT_VERSION:
            raise FewsightError(
                f"The model in {self.name} has format {pointer.format_version}, and this "
                f"fewsight reads up to {FORMAT_VERSION}. Upgrade fewsight."
            )
        return pointer

    def index(self, pointer: Pointer) -> Index:
        return self._parsed(Index, self.part(*pointer.index))

    def part(self, part_hash: str, size: int) -> bytes:
        packed = self._read(part_name(part_hash), 2 * size + 64)
        with suppress(zlib.error):
            part = zlib.decompressobj().decompress(packed, size)
            if len(part) == size and digest(part) == part_hash:
                return part
        raise FewsightError(
            f"{part_name(part_hash)} of {self.name} is damaged.", "Publish the model again."
        )

    def _parsed(self, kind: type[Parsed], text: bytes) -> Parsed:
        try:
            return kind.model_validate_json(text)
        except ValidationError as error:
            first = error.errors()[0]
            fault = ": ".join(filter(None, [".".join(map(str, first["loc"]))[:80], first["msg"]]))
            raise FewsightError(f"{self.name} holds no usable release ({fault}).") from error

    def _read(self, name: str, most: int) -> bytes:
        """Return a file, but no more of it than `most` bytes."""
        data = bytearray()
        if self._url is None:
            with (self._folder / name).open("rb") as file:
                data += file.read(most)
        else:
            with self._reply(self._url, name) as reply:
                for block in reply.iter_bytes():
                    data += block
                    if len(data) >= most:
                        break
        self.fetched_bytes += len(data)
        return bytes(data[:most])

    @contextmanager
    def _reply(self, base: httpx.URL, name: str) -> Iterator[httpx.Response]:
        import httpx

        path = base.raw_path.partition(b"?")[0].decode().rstrip("/")
        url = base.copy_with(path=f"{path}/{name}")
        headers = {"Accept-Encoding": "identity"}
        if name == POINTER:
            headers["Cache-Control"] = "no-cache"
        self._client = self._client or _new_client()
        try:
            with self._client.stream("GET", url, headers=headers) as reply:
                if not reply.is_success:
                    raise FewsightError(f"{self.name} answers {reply.status_code} for {name}.")
                yield reply
        except httpx.HTTPError as error:
            cause = str(error).rstrip(".") or type(error).__name__
            raise FewsightError(f"Cannot fetch from {self.name}: {cause}.") from error


def _new_client() -> httpx.Client:
    import httpx

    try:
        return httpx.Client(timeout=httpx.Timeout(30, connect=10), follow_redirects=True)
    except (ImportError, ValueError, httpx.InvalidURL) as error:
        # The error's own text may hold the proxy's password.
        raise FewsightError("The proxy that the environment names cannot be used.") from error


def _checked_url(address: str) -> httpx.URL:
    import httpx

    with suppress(httpx.InvalidURL):
        url = httpx.URL(escaped(address))
        if url.scheme in ("http", "https") and url.host and 0 < (url.port or 1) < 65536:
            return url
    raise UsageError("A channel is a folder, or an address such as https://host/releases/stable.")
