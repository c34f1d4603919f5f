"""What a deployment has stored, with its compression undone."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import zstandard

_WORDS = (Path(__file__).resolve().parents[2] / "shared/embedded/src/dictionary.txt").read_bytes()
_DICTIONARY = zstandard.ZstdCompressionDict(_WORDS, dict_type=zstandard.DICT_TYPE_RAWCONTENT)


def decoded(body: bytes) -> bytes:
    if not body.startswith(zstandard.FRAME_HEADER):
        return body
    return zstandard.ZstdDecompressor(_DICTIONARY).decompressobj().decompress(body)


def in_files(folder: Path) -> Iterator[tuple[str, bytes]]:
    """Each file, and each frame that lies whole in one. This finds what was only deleted too."""
    for file in folder.iterdir():
        with suppress(FileNotFoundError):
            data = file.read_bytes()
            yield file.name, data
            for frame in re.finditer(re.escape(zstandard.FRAME_HEADER), data):
                with suppress(zstandard.ZstdError):
                    yield file.name, decoded(data[frame.start() : frame.start() + 4096])
