/* Sizes around those at which TCP changes its way, by each route that a payload can take. */
#include "check.h"

/* Batches and reading ahead, placing, fragments, and eager messages. A frame's head takes 24. */
static const int thresholds[] = {32768 - 24, 32768, 49152 - 24, 65536 - 128, 65536, 262144, 1 << 20};

enum { GAPLESS = 1, WITH_GAPS = 2, GUARD = 0x5a };

struct route {
    int send_stride, receive_stride;
    bool posted_first, truncated;
};

static MPI_Datatype bytes_apart(int stride)
{
    MPI_Datatype type;
    MPI_Type_create_resized(MPI_BYTE, 0, stride, &type);
    MPI_Type_commit(&type);
    return type;
}

static void send_one(const char *data, int bytes, struct route route)
{
    MPI_Datatype type = bytes_apart(route.send_stride);
    char *spread = malloc(bytes * route.send_stride);
    for (int i = 0; i < bytes; i++)
        spread[i * route.send_stride] = data[i];
    MPI_Request request;
    if (route.posted_first)
        MPI_Barrier(MPI_COMM_WORLD);
    MPI_Isend(spread, bytes, type, 1, 0, MPI_COMM_WORLD, &request);
    if (!route.posted_first)
        MPI_Barrier(MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Type_free(&type);
    free(spread);
}

static void receive_one(const char *data, int bytes, struct route route)
{
    int room = bytes - route.truncated, stride = route.receive_stride, class;
    MPI_Datatype type = bytes_apart(stride);
    char *spread = memset(malloc((room + 1) * stride), GUARD, (room + 1) * stride);
    MPI_Request request;
    if (!route.posted_first)
        MPI_Barrier(MPI_COMM_WORLD);
    MPI_Irecv(spread, room, type, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &request);
    if (route.posted_first)
        MPI_Barrier(MPI_COMM_WORLD);
    MPI_Error_class(MPI_Wait(&request, MPI_STATUS_IGNORE), &class);
    CHECK_EQ(class, route.truncated ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    for (int i = 0; i < room; i++)
        CHECK(spread[i * stride] == data[i]);
    CHECK_EQ(spread[room * stride], GUARD);
    MPI_Type_free(&type);
    free(spread);
}

static void every_route(void)
{
    test_return_errors();
    for (int i = 0; i < LENGTH(thresholds); i++) {
        for (int bytes = thresholds[i] - 1; bytes <= thresholds[i] + 1; bytes++) {
            char *data = new_pattern(bytes, bytes);
            for (int bits = 0; bits < 16; bits++) {
                struct route route = {bits & 1 ? WITH_GAPS : GAPLESS,
                                      bits & 2 ? WITH_GAPS : GAPLESS, bits & 4, bits & 8};
                (world_rank == 0 ? send_one : receive_one)(data, bytes, route);
            }
            free(data);
        }
    }
}

/* More than the kernel buffers, in both directions at once. */
static void head_to_head(void)
{
    int bytes = 40 << 20, peer = 1 - world_rank;
    void *outgoing = new_pattern(bytes, world_rank), *incoming = malloc(bytes);
    MPI_Sendrecv(outgoing, bytes, MPI_BYTE, peer, 0, incoming, bytes, MPI_BYTE, peer, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_PATTERN(incoming, bytes, peer);
    free(outgoing);
    free(incoming);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(every_route);
    RUN(head_to_head);
    return test_finish();
}
