"""Writes fields to an HDF5 file by interleaved columns, and reads them back by rows."""

import h5py  # type: ignore[import-not-found]
import numpy  # type: ignore[import-not-found]
from mpi4py import MPI

WORLD = MPI.COMM_WORLD
MINE = slice(WORLD.rank, None, WORLD.size)
FIELD = numpy.arange(600 * 64 * 16, dtype="f8").reshape(600, 64, 16)

with h5py.File("fields.h5", "w", driver="mpio", comm=WORLD) as file:
    for step in range(20):
        data = file.create_dataset(f"step {step}", FIELD.shape, "f8")
        with data.collective:
            data[:, MINE] = FIELD[:, MINE]
with h5py.File("fields.h5", "r", driver="mpio", comm=WORLD) as file:
    for data in file.values():
        with data.collective:
            assert (data[MINE] == FIELD[MINE]).all()
print("all fields are right")
