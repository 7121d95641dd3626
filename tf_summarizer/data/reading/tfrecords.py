"""TFRecord files of tf.train.Example.

The framing is read here because TensorFlow's reader loads a record of any size before it can be refused.
"""

from collections.abc import Iterator
from typing import Any

from tf_summarizer.data.reading import limits
from tf_summarizer.data.reading.rows import Row
from tf_summarizer.data.reading.streams import Bytes
from tf_summarizer.errors import InputError

_LENGTH_BYTES = 8
_HEADER_BYTES = 12
_CHECKSUM_BYTES = 4


def looks_like_tfrecord(head: bytes) -> bool:
    # The cheap test, that the length's upper half is zero, spares text files the import.
    return head[4:_LENGTH_BYTES] == bytes(4) and _is_header(head[:_HEADER_BYTES])


def read_tfrecords(file: Bytes) -> Iterator[Row]:
    for number, header in enumerate(iter(lambda: file.read(_HEADER_BYTES), b""), 1):
        damaged = f"{file.name}:{number}: the TFRecord is damaged or cut short; write or copy the file again"
        if not _is_header(header):
            raise InputError(damaged)
        length = int.from_bytes(header[:_LENGTH_BYTES], "little")
        if length > limits.MAX_ROW_BYTES:
            raise limits.row_too_long(f"{file.name}:{number}")
        payload = file.read(length)
        if file.read(_CHECKSUM_BYTES) != _checksum(payload):
            raise InputError(damaged)
        yield _row(file.name, number, payload)


def _is_header(header: bytes) -> bool:
    return header[_LENGTH_BYTES:] == _checksum(header[:_LENGTH_BYTES])


def _checksum(data: bytes) -> bytes:
    """The format's masked CRC-32C."""
    import google_crc32c

    crc = google_crc32c.value(data)
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(_CHECKSUM_BYTES, "little")


def _row(name: str, number: int, payload: bytes) -> Row:
    import tensorflow as tf
    from google.protobuf.message import DecodeError

    try:
        features = tf.train.Example.FromString(payload).features.feature
    except DecodeError:
        return Row(name, number, {}, "the record is not a tf.train.Example; write it as one")
    # A protobuf map has no fixed order.
    return Row(name, number, {key: _value(features[key]) for key in sorted(features)})


def _value(feature: Any) -> Any:
    kind = feature.WhichOneof("kind")
    values = list(getattr(feature, kind).value) if kind else []
    return values[0] if len(values) == 1 else values
