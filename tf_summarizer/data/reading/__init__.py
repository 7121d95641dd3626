"""The one data reader, in two layers.

`sources.iter_rows` turns files and objects into raw rows with any fields. `columns`, `records` and
`reader` turn those into summarization records. Large libraries are imported only for their formats.
"""

from tf_summarizer.data.reading.reader import iter_records, read_records
from tf_summarizer.data.reading.records import Record
from tf_summarizer.data.reading.rows import ReadReport

__all__ = ["ReadReport", "Record", "iter_records", "read_records"]
