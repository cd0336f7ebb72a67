/* A wrong argument gives the standard's class, and a message with the call, rank, name and value. */
#include "p2p.h"

#include <limits.h>

static char this_rank[32];

#define REFUSED(function, arguments, class, ...) \
    CHECK_ERROR(function arguments, class, #function, this_rank, __VA_ARGS__)

static int data[4], flag;
static MPI_Request request;
static MPI_Status status;
static MPI_Message message;

/* Every send and receive begins with these six arguments. `rank` is the name of the fourth. */
#define REFUSES_BAD_ENVELOPES(function, rank, ...)                                               \
    do {                                                                                         \
        REFUSED(function, (NULL, 1, MPI_INT, 0, 0, WORLD, ##__VA_ARGS__), MPI_ERR_BUFFER, "buf"); \
        REFUSED(function, (data, -5, MPI_INT, 0, 0, WORLD, ##__VA_ARGS__), MPI_ERR_COUNT,        \
                "count", "-5");                                                                  \
        REFUSED(function, (data, 1, MPI_DATATYPE_NULL, 0, 0, WORLD, ##__VA_ARGS__), MPI_ERR_TYPE, \
                "datatype", "MPI_DATATYPE_NULL");                                                \
        REFUSED(function, (data, 1, MPI_INT, 2, 0, WORLD, ##__VA_ARGS__), MPI_ERR_RANK, rank,    \
                "2");                                                                            \
        REFUSED(function, (data, 1, MPI_INT, -77, 0, WORLD, ##__VA_ARGS__), MPI_ERR_RANK, rank,  \
                "-77");                                                                          \
        REFUSED(function, (data, 1, MPI_INT, 0, -88, WORLD, ##__VA_ARGS__), MPI_ERR_TAG, "tag",  \
                "-88");                                                                          \
        REFUSED(function, (data, 1, MPI_INT, 0, 0, MPI_COMM_NULL, ##__VA_ARGS__), MPI_ERR_COMM,  \
                "comm", "MPI_COMM_NULL");                                                        \
    } while (0)

static void sends_and_receives(void)
{
    test_return_errors();
    REFUSES_BAD_ENVELOPES(MPI_Send, "dest");
    REFUSES_BAD_ENVELOPES(MPI_Send_c, "dest");
    REFUSES_BAD_ENVELOPES(MPI_Ssend, "dest");
    REFUSES_BAD_ENVELOPES(MPI_Rsend, "dest");
    REFUSES_BAD_ENVELOPES(MPI_Bsend, "dest");
    REFUSES_BAD_ENVELOPES(MPI_Isend, "dest", &request);
    REFUSES_BAD_ENVELOPES(MPI_Issend, "dest", &request);
    REFUSES_BAD_ENVELOPES(MPI_Send_init, "dest", &request);
    REFUSES_BAD_ENVELOPES(MPI_Recv, "source", &status);
    REFUSES_BAD_ENVELOPES(MPI_Irecv, "source", &request);
    REFUSES_BAD_ENVELOPES(MPI_Recv_init, "source", &request);
    REFUSED(MPI_Send, (data, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK, "dest");
    REFUSED(MPI_Send, (data, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD), MPI_ERR_TAG, "tag");
    REFUSED(MPI_Send, (data, 1, MPI_INT, 1, 0, MPI_COMM_SELF), MPI_ERR_RANK, "dest");
    REFUSED(MPI_Send_c, (data, LLONG_MAX, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT,
            "9223372036854775807");
}

static void sendrecv_and_probes(void)
{
    test_return_errors();
    REFUSED(MPI_Sendrecv, (data, 1, MPI_INT, 0, 0, data + 1, -3, MPI_INT, 0, 0, WORLD, &status),
            MPI_ERR_COUNT, "recvcount", "-3");
    REFUSED(MPI_Sendrecv, (data, 1, MPI_INT, 0, -9, data + 1, 1, MPI_INT, 0, 0, WORLD, &status),
            MPI_ERR_TAG, "sendtag", "-9");
    REFUSED(MPI_Sendrecv_replace, (data, 1, MPI_INT, 0, 0, 55, 0, WORLD, &status), MPI_ERR_RANK,
            "source", "55");
    REFUSED(MPI_Probe, (55, 0, WORLD, &status), MPI_ERR_RANK, "source", "55");
    REFUSED(MPI_Iprobe, (0, -9, WORLD, &flag, &status), MPI_ERR_TAG, "tag", "-9");
    REFUSED(MPI_Mprobe, (55, 0, WORLD, &message, &status), MPI_ERR_RANK, "source", "55");
}

static void uncommitted_datatype(void)
{
    test_return_errors();
    MPI_Datatype pair, predefined = MPI_INT;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    REFUSED(MPI_Send, (data, 1, pair, 0, 0, WORLD), MPI_ERR_TYPE, "commit");
    REFUSED(MPI_Irecv, (data, 1, pair, 0, 0, WORLD, &request), MPI_ERR_TYPE, "commit");
    REFUSED(MPI_Type_free, (&predefined), MPI_ERR_TYPE, "MPI_INT");
    MPI_Type_free(&pair);
}

static void null_pointers(void)
{
    test_return_errors();
    REFUSED(MPI_Comm_rank, (WORLD, NULL), MPI_ERR_ARG, "rank");
    REFUSED(MPI_Isend, (data, 1, MPI_INT, 0, 0, WORLD, NULL), MPI_ERR_ARG, "request");
    REFUSED(MPI_Irecv, (data, 1, MPI_INT, 0, 0, WORLD, NULL), MPI_ERR_ARG, "request");
    REFUSED(MPI_Iprobe, (0, 0, WORLD, NULL, &status), MPI_ERR_ARG, "flag");
    REFUSED(MPI_Wait, (NULL, &status), MPI_ERR_ARG, "request");
    REFUSED(MPI_Waitall, (1, NULL, &status), MPI_ERR_ARG, "requests");
    REFUSED(MPI_Get_count, (MPI_STATUS_IGNORE, MPI_INT, &flag), MPI_ERR_ARG, "status");
}

static void requests(void)
{
    test_return_errors();
    request = MPI_REQUEST_NULL;
    REFUSED(MPI_Start, (&request), MPI_ERR_REQUEST, "request", "MPI_REQUEST_NULL");
    REFUSED(MPI_Cancel, (&request), MPI_ERR_REQUEST, "request", "MPI_REQUEST_NULL");
    REFUSED(MPI_Request_free, (&request), MPI_ERR_REQUEST, "request", "MPI_REQUEST_NULL");
    REFUSED(MPI_Waitall, (-4, &request, &status), MPI_ERR_COUNT, "count", "-4");

    MPI_Irecv(data, 1, MPI_INT, 0, 0, WORLD, &request);
    REFUSED(MPI_Start, (&request), MPI_ERR_REQUEST, "persistent");
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);

    MPI_Recv_init(data, 1, MPI_INT, 0, 0, WORLD, &request);
    MPI_Start(&request);
    REFUSED(MPI_Start, (&request), MPI_ERR_REQUEST, "active");
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Request_free(&request);
}

static void predefined_communicators_cannot_be_freed(void)
{
    test_return_errors();
    MPI_Comm world = MPI_COMM_WORLD, self = MPI_COMM_SELF;
    REFUSED(MPI_Comm_free, (&world), MPI_ERR_COMM, "comm", "MPI_COMM_WORLD");
    REFUSED(MPI_Comm_free, (&self), MPI_ERR_COMM, "comm", "MPI_COMM_SELF");
}

static void refused_calls_left_nothing_behind(void)
{
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &flag, &status);
    CHECK(!flag);
    MPI_Barrier(WORLD);
    int value = world_rank;
    MPI_Sendrecv_replace(&value, 1, MPI_INT, right_rank(), 0, left_rank(), 0, WORLD, &status);
    CHECK_EQ(value, left_rank());
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    CHECK_EQ(world_size, 2);
    snprintf(this_rank, sizeof this_rank, "rank %d", world_rank);
    RUN(sends_and_receives);
    RUN(sendrecv_and_probes);
    RUN(uncommitted_datatype);
    RUN(null_pointers);
    RUN(requests);
    RUN(predefined_communicators_cannot_be_freed);
    RUN(refused_calls_left_nothing_behind);
    return test_finish();
}
