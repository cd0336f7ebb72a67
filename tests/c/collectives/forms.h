/* Runs each case three times: with blocking, nonblocking and persistent calls. */
#ifndef FORMS_H
#define FORMS_H

#include "check.h"

static enum { BLOCKING, NONBLOCKING, PERSISTENT, FORMS } form;

/* CALL(Bcast, Ibcast, , ...) calls the form in use, and waits. The suffix is empty or _c. */
#define CALL(name, nonblocking_name, suffix, ...) \
    do { \
        MPI_Request request = MPI_REQUEST_NULL; \
        if (form == BLOCKING) { \
            MPI_##name##suffix(__VA_ARGS__); \
        } else if (form == NONBLOCKING) { \
            MPI_##nonblocking_name##suffix(__VA_ARGS__, &request); \
        } else { \
            MPI_##name##_init##suffix(__VA_ARGS__, MPI_INFO_NULL, &request); \
            MPI_Start(&request); \
        } \
        MPI_Wait(&request, MPI_STATUS_IGNORE); \
        if (form == PERSISTENT) \
            MPI_Request_free(&request); \
    } while (0)

#define RUN_IN_ALL_FORMS(function) \
    for (form = 0; form < FORMS; form++) \
    RUN(function)

enum { MOST_RANKS = 8, UNTOUCHED = -1 };

/* Element `index` of what rank `from` has for rank `to`. */
static inline int value(int from, int to, int index)
{
    return (index * MOST_RANKS + from) * MOST_RANKS + to;
}

static inline void fill(int *block, int count, int from, int to)
{
    for (int index = 0; index < count; index++)
        block[index] = value(from, to, index);
}

static inline bool holds(const int *block, int count, int from, int to)
{
    for (int index = 0; index < count; index++)
        if (block[index] != value(from, to, index))
            return false;
    return true;
}

/* Whether `block` has the sum of what the first `ranks` ranks have for `to`. */
static inline bool holds_sum(const int *block, int count, int ranks, int to)
{
    for (int index = 0; index < count; index++)
        if (block[index] != ranks * value(0, to, index) + MOST_RANKS * ranks * (ranks - 1) / 2)
            return false;
    return true;
}

#endif
