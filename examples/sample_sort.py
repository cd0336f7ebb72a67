"""Sorts random numbers across all ranks: `mpiexec -n 4 python sample_sort.py`.

The ranks agree on splitters from a sample, and one all-to-all brings each number to its rank.
"""

import random
from bisect import bisect_left
from itertools import chain, pairwise

from mpi4py import MPI

PER_RANK = 100_000
SAMPLES = 64


def sample_sort(comm: MPI.Intracomm, numbers: list[int]) -> list[int]:
    """Returns this rank's part of the sorted whole."""
    numbers = sorted(numbers)
    own_sample = [numbers[i * len(numbers) // SAMPLES] for i in range(SAMPLES)]
    splitters = sorted(chain(*comm.allgather(own_sample)))[SAMPLES::SAMPLES]
    cuts = [0, *(bisect_left(numbers, splitter) for splitter in splitters), len(numbers)]
    return sorted(chain(*comm.alltoall([numbers[a:b] for a, b in pairwise(cuts)])))


def main() -> None:
    world = MPI.COMM_WORLD
    generator = random.Random(world.rank)
    part = sample_sort(world, [generator.getrandbits(60) for _ in range(PER_RANK)])

    ends = list(chain(*world.allgather(part[:1] + part[-1:])))
    total = world.allreduce(len(part))
    if ends != sorted(ends):
        world.Abort(1)
    if world.rank == 0:
        library = MPI.Get_library_version().split()[0]
        print(f"{world.size} ranks of {library} sorted {total} numbers")


if __name__ == "__main__":
    main()
