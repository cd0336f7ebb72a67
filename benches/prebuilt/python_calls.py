"""Messages and collectives through mpi4py, with buffers and with pickled objects."""

import statistics
import time
from collections.abc import Callable

from mpi4py import MPI

WORLD = MPI.COMM_WORLD
RANK = WORLD.rank
PEER = 1 - RANK
SIZES = (8, 1000, 65536, 1000000)


def row(kind: str, size: int, call: Callable[[], object]) -> None:
    """Prints the median time of a call, on the slower rank."""
    calls = min(500, 20_000_000 // size)
    samples = []
    for _ in range(7):
        WORLD.Barrier()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        samples.append(WORLD.allreduce(time.perf_counter() - start, MPI.MAX) / calls)
    if RANK == 0:
        print("row", kind, f"{size} B", statistics.median(samples) * 1e6, sep="\t")


def rows_of(size: int) -> None:
    outgoing, incoming = bytearray([RANK + 1]) * size, bytearray(size)
    expected = bytearray([PEER + 1]) * size

    def buffers() -> None:
        if RANK == 0:
            WORLD.Send(outgoing, PEER)
        WORLD.Recv(incoming, PEER)
        if RANK == 1:
            WORLD.Send(outgoing, PEER)

    def objects() -> object:
        if RANK == 0:
            WORLD.send(outgoing, PEER)
        received = WORLD.recv(source=PEER)
        if RANK == 1:
            WORLD.send(outgoing, PEER)
        return received

    row("round trip of a buffer", size, buffers)
    assert incoming == expected
    row("round trip of an object", size, objects)
    assert objects() == expected
    row("Allreduce", size, lambda: WORLD.Allreduce(outgoing, incoming, MPI.BOR))
    assert incoming == bytearray([3]) * size
    row("allgather", size, lambda: WORLD.allgather(outgoing))
    assert WORLD.allgather(outgoing)[PEER] == expected


for each in SIZES:
    rows_of(each)
