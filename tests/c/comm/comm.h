/* Checks that the tests of groups, communicators and topologies share. */
#ifndef COMM_H
#define COMM_H

#include "check.h"

#define WORLD MPI_COMM_WORLD

static inline int rank_in(MPI_Comm comm)
{
    int rank;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

static inline int size_of(MPI_Comm comm)
{
    int size;
    MPI_Comm_size(comm, &size);
    return size;
}

static inline MPI_Group group_of(MPI_Comm comm)
{
    MPI_Group group;
    MPI_Comm_group(comm, &group);
    return group;
}

static inline int likeness(MPI_Comm a, MPI_Comm b)
{
    int result;
    MPI_Comm_compare(a, b, &result);
    return result;
}

static inline int world_rank_of(MPI_Group group, int rank)
{
    MPI_Group world = group_of(WORLD);
    int translated;
    MPI_Group_translate_ranks(group, 1, &rank, world, &translated);
    MPI_Group_free(&world);
    return translated;
}

/* The world ranks from `first` to `last` by `stride`. */
static inline MPI_Group world_range(int first, int last, int stride)
{
    MPI_Group world = group_of(WORLD), group;
    MPI_Group_range_incl(world, 1, (int[][3]){{first, last, stride}}, &group);
    MPI_Group_free(&world);
    return group;
}

/* Collectives and messages both reach the processes that the communicator's group names. */
static inline void check_and_free(MPI_Comm comm)
{
    int rank = rank_in(comm), size = size_of(comm), members[size], from_left;
    MPI_Group group = group_of(comm);
    MPI_Allgather(&world_rank, 1, MPI_INT, members, 1, MPI_INT, comm);
    for (int i = 0; i < size; i++)
        CHECK_EQ(members[i], world_rank_of(group, i));

    MPI_Status status;
    MPI_Sendrecv(&world_rank, 1, MPI_INT, (rank + 1) % size, 0, &from_left, 1, MPI_INT,
                 MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status);
    CHECK_EQ(status.MPI_SOURCE, (rank + size - 1) % size);
    CHECK_EQ(from_left, members[status.MPI_SOURCE]);

    MPI_Group_free(&group);
    MPI_Comm_free(&comm);
    CHECK(comm == MPI_COMM_NULL);
}

#endif
