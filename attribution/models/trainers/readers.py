"""The trainers whose records are read."""

from attribution.models.trainers import plain, trl
from attribution.models.trainers.record import RecordReader

READERS: tuple[RecordReader, ...] = (trl.read_record, plain.read_record)
"""The first to answer wins, so a trainer comes before those that it is built on."""
