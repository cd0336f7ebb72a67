/* Two million messages that the receiver is not yet asking for. Peak memory is what is judged, so
 * each case needs a job of its own. */
#include "p2p.h"
#include "usage.h"

enum { COUNT = 2000000, FLOOD_TAG = 1, LATER_TAG = 2, BYTES = 1024, SHIFTS = 251 };

static char source[BYTES + SHIFTS];

static void receive_flood(int bytes)
{
    char got[BYTES];
    for (int i = 0; i < COUNT; i++) {
        MPI_Recv(got, bytes, MPI_BYTE, 0, FLOOD_TAG, WORLD, MPI_STATUS_IGNORE);
        CHECK(memcmp(got, source + i % SHIFTS, bytes) == 0);
    }
}

static void flood_blocking(int bytes)
{
    if (world_rank == 0) {
        for (int i = 0; i < COUNT; i++)
            MPI_Send(source + i % SHIFTS, bytes, MPI_BYTE, 1, FLOOD_TAG, WORLD);
    } else {
        int found = 0;
        MPI_Probe(0, FLOOD_TAG, WORLD, MPI_STATUS_IGNORE);
        for (double end = MPI_Wtime() + 0.5; MPI_Wtime() < end && !found;)
            MPI_Iprobe(0, LATER_TAG, WORLD, &found, MPI_STATUS_IGNORE);
        CHECK(!found);
        receive_flood(bytes);
    }
    CHECK_BELOW(memory_bytes("VmHWM"), 64 * MIB);
}

static void blocking_sender_is_slowed(void)
{
    flood_blocking(BYTES);
}

static void empty_messages_count_too(void)
{
    flood_blocking(0);
}

static void nonblocking_payloads_stay_at_the_sender(void)
{
    long long before = memory_bytes("VmHWM");
    if (world_rank == 0) {
        MPI_Request *requests = calloc(COUNT, sizeof *requests);
        await_rank(1);
        for (int i = 0; i < COUNT; i++)
            MPI_Isend(source + i % SHIFTS, BYTES, MPI_BYTE, 1, FLOOD_TAG, WORLD, &requests[i]);
        send_int(42, 1, LATER_TAG);
        MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
        free(requests);
        /* Less than half a payload each, so the sender has not copied them either. */
        CHECK_BELOW((memory_bytes("VmHWM") - before) / COUNT, BYTES / 2);
    } else {
        int later = 0;
        MPI_Request request;
        MPI_Irecv(&later, 1, MPI_INT, 0, LATER_TAG, WORLD, &request);
        signal_rank(0);
        for (int done = 0; !done;)
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        CHECK_EQ(later, 42);
        receive_flood(BYTES);
        /* The constant is for the first messages, which come with their payloads. */
        CHECK_BELOW(memory_bytes("VmHWM") - before, 64LL * COUNT + 16 * MIB);
    }
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    CHECK_EQ(world_size, 2);
    fill_pattern(source, sizeof source, 1);
    RUN(blocking_sender_is_slowed);
    RUN(empty_messages_count_too);
    RUN(nonblocking_payloads_stay_at_the_sender);
    return test_finish();
}
