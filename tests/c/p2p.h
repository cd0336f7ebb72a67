/* What the point-to-point tests share. */
#ifndef P2P_H
#define P2P_H

#include "check.h"

#define WORLD MPI_COMM_WORLD

/* Empty, tiny, buffered, in pieces, and far beyond any eager limit. */
enum { LARGE = AMOUNT(3000001, 300001) };
/* More than shared memory takes at once, however light the test. */
enum { OFFERED = 3000001 };
static const int sizes[] = {0, 1, 200, 5000, 70001, LARGE};
#define FOR_EACH_SIZE(bytes) \
    for (int bytes, nth_ = 0; nth_ < LENGTH(sizes) && (bytes = sizes[nth_], true); nth_++)

/* No other message has this tag, which is the largest that every MPI must allow. */
enum { SIGNAL_TAG = 32767 };

static inline void signal_rank(int rank)
{
    MPI_Send(NULL, 0, MPI_BYTE, rank, SIGNAL_TAG, WORLD);
}

static inline void await_rank(int rank)
{
    MPI_Recv(NULL, 0, MPI_BYTE, rank, SIGNAL_TAG, WORLD, MPI_STATUS_IGNORE);
}

static inline int left_rank(void)
{
    return (world_rank + world_size - 1) % world_size;
}

static inline int right_rank(void)
{
    return (world_rank + 1) % world_size;
}

static inline int count_of(const MPI_Status *status, MPI_Datatype type)
{
    int count = -1;
    MPI_Get_count(status, type, &count);
    return count;
}

static inline bool was_cancelled(const MPI_Status *status)
{
    int cancelled = -1;
    MPI_Test_cancelled(status, &cancelled);
    return cancelled;
}

#define CHECK_STATUS(status, source, tag, bytes)                                 \
    (CHECK_EQ((status).MPI_SOURCE, source), CHECK_EQ((status).MPI_TAG, tag),     \
     CHECK_EQ(count_of(&(status), MPI_BYTE), bytes), CHECK(!was_cancelled(&(status))))
#define CHECK_EMPTY_STATUS(status) CHECK_STATUS(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0)
#define CHECK_NULL_STATUS(status) CHECK_STATUS(status, MPI_PROC_NULL, MPI_ANY_TAG, 0)

/* A status full of rubbish, so that a field left unset shows. */
static inline MPI_Status dirty_status(void)
{
    MPI_Status status;
    memset(&status, 0x55, sizeof status);
    return status;
}

static inline void send_int(int value, int to, int tag)
{
    MPI_Send(&value, 1, MPI_INT, to, tag, WORLD);
}

static inline int receive_int(int from, int tag)
{
    int value = -1;
    MPI_Recv(&value, 1, MPI_INT, from, tag, WORLD, MPI_STATUS_IGNORE);
    return value;
}

/* Sends the pattern whose seed is the tag. */
static inline void send_pattern(int bytes, int to, int tag)
{
    void *data = new_pattern(bytes, tag);
    MPI_Send(data, bytes, MPI_BYTE, to, tag, WORLD);
    free(data);
}

/* Receives it into a longer buffer, whose rest must stay as it was. */
static inline void receive_pattern(int bytes, int from, int tag)
{
    enum { SPARE = 80 };
    char *data = calloc(bytes + SPARE, 1);
    fill_pattern(data + bytes, SPARE, 0);
    MPI_Status status = dirty_status();
    MPI_Recv(data, bytes + SPARE, MPI_BYTE, from, tag, WORLD, &status);
    CHECK_STATUS(status, from, tag, bytes);
    CHECK_PATTERN(data, bytes, tag);
    CHECK_PATTERN(data + bytes, SPARE, 0);
    free(data);
}

/* Gives an operation many chances to complete, where it must not. */
static inline bool stays_pending(MPI_Request *request)
{
    int done = 0;
    for (int i = 0; i < 200 && !done; i++)
        MPI_Test(request, &done, MPI_STATUS_IGNORE);
    return !done;
}

#endif
