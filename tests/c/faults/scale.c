/* At ten times the requests, communicators or message size, memory grows no faster than the job
 * needs. Times are printed and not judged, but a quadratic one would run into the time limit.
 * SCALE multiplies every size. */
#include "p2p.h"
#include "usage.h"

#include <malloc.h>

static int scale;
static double started_at;

static long long heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void start_clock(void)
{
    MPI_Barrier(WORLD);
    started_at = MPI_Wtime();
}

static void report(const char *what, long long count, long long bytes)
{
    if (world_rank == 0)
        printf("%-34s %10lld %9.3f s %12lld bytes\n", what, count, MPI_Wtime() - started_at, bytes);
}

#define FOR_USUAL_AND_TENFOLD(count, usual) \
    for (int count = (usual) * scale; count <= 10 * (usual) * scale; count *= 10)

enum order { FORWARDS, BACKWARDS, SCATTERED, ORDERS };
enum way { WAITALL, WAIT, WAITANY, TESTSOME, TESTALL, WAYS };

static const char *order_names[] = {"forwards", "backwards", "scattered"};
static const char *way_names[] = {"Waitall", "Wait", "Waitany", "Testsome", "Testall"};

static int nth(enum order order, int i, int count)
{
    /* A prime that is larger than any count, so that each index comes once. */
    if (order == SCATTERED)
        return i * 2654435761LL % count;
    return order == FORWARDS ? i : count - 1 - i;
}

static void complete_all(enum way way, enum order order, int count, MPI_Request *requests)
{
    int *indices = malloc(count * sizeof *indices), found = 1;
    for (int done = 0; done < count; done += found) {
        if (way == WAITALL)
            MPI_Waitall(found = count, requests, MPI_STATUSES_IGNORE);
        else if (way == WAIT)
            MPI_Wait(&requests[nth(order, done, count)], MPI_STATUS_IGNORE);
        else if (way == WAITANY)
            MPI_Waitany(count, requests, indices, MPI_STATUS_IGNORE);
        else if (way == TESTSOME)
            MPI_Testsome(count, requests, &found, indices, MPI_STATUSES_IGNORE);
        else if (MPI_Testall(count, requests, &found, MPI_STATUSES_IGNORE), found)
            break;
    }
    free(indices);
}

/* Rank 0 posts a receive for each tag, and rank 1 then sends in some order. */
static void post_and_complete(enum way way, enum order order, int count)
{
    MPI_Request *requests = calloc(count, sizeof *requests);
    int *values = calloc(count, sizeof *values);
    long long before = heap_bytes();
    start_clock();
    if (world_rank == 1) {
        await_rank(0);
        for (int i = 0; i < count; i++)
            send_int(nth(order, i, count), 0, SIGNAL_TAG + 1 + nth(order, i, count));
    } else {
        for (int i = 0; i < count; i++)
            MPI_Irecv(&values[i], 1, MPI_INT, 1, SIGNAL_TAG + 1 + i, WORLD, &requests[i]);
        signal_rank(1);
        complete_all(way, order, count, requests);
        for (int i = 0; i < count; i++)
            CHECK(values[i] == i && requests[i] == MPI_REQUEST_NULL);
    }
    char what[64];
    snprintf(what, sizeof what, "receives, %s, %s", way_names[way], order_names[order]);
    report(what, count, heap_bytes() - before);
    CHECK_BELOW(heap_bytes() - before, 512LL * count);
    free(requests);
    free(values);
}

static void pending_receives(void)
{
    FOR_USUAL_AND_TENFOLD(count, 20000)
        for (enum way way = 0; way < WAYS; way++)
            for (enum order order = 0; order < ORDERS; order++)
                post_and_complete(way, order, count);
}

/* A server keeps a receive posted for each tag, and only one at a time has a message. */
static void one_at_a_time(void)
{
    enum { ROUNDS = 10000 };
    FOR_USUAL_AND_TENFOLD(count, 20000) {
        MPI_Request *requests = calloc(count, sizeof *requests);
        for (int i = 0; i < count && world_rank == 0; i++)
            MPI_Irecv(NULL, 0, MPI_INT, 1, SIGNAL_TAG + 1 + i, WORLD, &requests[i]);
        start_clock();
        for (int round = 0, found; round < ROUNDS; round++) {
            int index = nth(SCATTERED, round / 2, count), tag = SIGNAL_TAG + 1 + index;
            if (world_rank == 1) {
                await_rank(0);
                MPI_Send(NULL, 0, MPI_INT, 0, tag, WORLD);
                continue;
            }
            signal_rank(1);
            MPI_Waitany(count, requests, &found, MPI_STATUS_IGNORE);
            CHECK_EQ(found, index);
            MPI_Irecv(NULL, 0, MPI_INT, 1, tag, WORLD, &requests[index]);
        }
        report("10,000 round trips by Waitany", count, 0);
        for (int i = 0; i < count && world_rank == 0; i++) {
            MPI_Cancel(&requests[i]);
            MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        }
        free(requests);
    }
}

/* Synchronous sends stay pending at one end and unexpected at the other. */
static void pending_sends(void)
{
    FOR_USUAL_AND_TENFOLD(count, 20000) {
        for (enum order order = FORWARDS; order <= BACKWARDS; order++) {
            MPI_Request *requests = calloc(count, sizeof *requests);
            int *values = calloc(count, sizeof *values);
            long long before = heap_bytes();
            start_clock();
            if (world_rank == 0) {
                for (int i = 0; i < count; i++) {
                    values[i] = i;
                    MPI_Issend(&values[i], 1, MPI_INT, 1, SIGNAL_TAG + 1 + i, WORLD, &requests[i]);
                }
                signal_rank(1);
                complete_all(WAITALL, order, count, requests);
            } else {
                await_rank(0);
                for (int i = 0; i < count; i++) {
                    int index = nth(order, i, count);
                    CHECK_EQ(receive_int(0, SIGNAL_TAG + 1 + index), index);
                }
            }
            report(order ? "sends, backwards" : "sends, forwards", count, heap_bytes() - before);
            CHECK_BELOW(heap_bytes() - before, 512LL * count);
            free(requests);
            free(values);
        }
    }
}

/* Each is used once, and so sets itself up for collectives. */
static void communicators(void)
{
    FOR_USUAL_AND_TENFOLD(count, 2000) {
        MPI_Comm *comms = calloc(count, sizeof *comms);
        long long before = heap_bytes();
        start_clock();
        for (int i = 0, sum; i < count; i++) {
            if (i % 2)
                MPI_Comm_dup(WORLD, &comms[i]);
            else
                MPI_Comm_split(WORLD, 0, -world_rank, &comms[i]);
            MPI_Allreduce(&i, &sum, 1, MPI_INT, MPI_SUM, comms[i]);
            CHECK_EQ(sum, i * world_size);
        }
        long long taken = heap_bytes() - before;
        for (int i = 0; i < count; i++)
            MPI_Comm_free(&comms[i]);
        report("communicators", count, taken);
        CHECK_BELOW(taken, 2048LL * count);
        free(comms);
    }
}

/* No call may stage a whole message: the peak of memory rises by the same at any size. */
static void long_messages(void)
{
    MPI_Datatype every_other;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &every_other);
    MPI_Type_commit(&every_other);
    FOR_USUAL_AND_TENFOLD(count, 2000000) {
        int *in = malloc(count * sizeof *in), *out = malloc(count * sizeof *out), half = count / 2;
        int peer = 1 - world_rank;
        for (int i = 0; i < count; i++)
            in[i] = out[i] = i + world_rank;
        long long before = memory_bytes("VmHWM");
        start_clock();
        MPI_Sendrecv(in, count, MPI_INT, peer, 0, out, count, MPI_INT, peer, 0, WORLD,
                     MPI_STATUS_IGNORE);
        CHECK_EQ(out[count - 1], count - 1 + peer);
        MPI_Sendrecv(in, half, every_other, peer, 0, out, half, MPI_INT, peer, 0, WORLD,
                     MPI_STATUS_IGNORE);
        CHECK_EQ(out[half - 1], count - 2 + peer);
        MPI_Allreduce(in, out, count, MPI_INT, MPI_SUM, WORLD);
        CHECK_EQ(out[count - 1], 2 * count - 1);
        MPI_Alltoall(in, half, MPI_INT, out, half, MPI_INT, WORLD);
        CHECK_EQ(out[count - 1], half * world_rank + half);
        MPI_Bcast(in, half, every_other, 1, WORLD);
        CHECK_EQ(in[count - 2], count - 1);
        report("bytes in a message", count * sizeof *in, memory_bytes("VmHWM") - before);
        CHECK_BELOW(memory_bytes("VmHWM") - before, 16 * MIB);
        free(in);
        free(out);
    }
    MPI_Type_free(&every_other);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    scale = getenv("SCALE") ? atoi(getenv("SCALE")) : 1;
    RUN(long_messages);
    RUN(communicators);
    RUN(pending_sends);
    RUN(pending_receives);
    RUN(one_at_a_time);
    return test_finish();
}
