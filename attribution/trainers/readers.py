"""The trainers whose records are read."""

from attribution.trainers import axolotl, llama_factory, mlx, plain, swift, trl
from attribution.trainers.record import RecordReader

READERS: tuple[RecordReader, ...] = (
    llama_factory.read_record,
    axolotl.read_record,
    swift.read_record,
    mlx.read_record,
    trl.read_record,
    plain.read_record,
)
"""The first to answer wins, so a trainer comes before those that it is built on."""
