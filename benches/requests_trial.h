/* The rows that requests.c and requests_plain.c share. Two ranks take turns to send a batch of
 * equal parts, and every time is for one part, one way. */
#include "harness.h"

#include <stdlib.h>

enum { MOST_PARTS = 64 };

struct batch {
    int parts, bytes, peer;
    char *outgoing, *incoming;
    MPI_Request sends[MOST_PARTS], receives[MOST_PARTS];
};

/* A way to move a batch. `prepare` makes the requests that last, and says how many each way. */
struct method {
    int (*prepare)(struct batch *);
    void (*send)(struct batch *), (*receive)(struct batch *);
};

struct trial {
    struct method method;
    struct batch batch;
};

static void take_turns(void *state, long iterations)
{
    struct trial *trial = state;
    for (long turn = 0; turn < 2 * iterations; turn++)
        (turn % 2 == bench_rank ? trial->method.send : trial->method.receive)(&trial->batch);
}

static void batch_row(const char *kind, struct method method, int parts, int bytes)
{
    if (!bench_row(kind, "%d x %s", parts, bench_size_name(bytes)))
        return;
    size_t total = (size_t)parts * bytes;
    struct trial trial = {
        method, {parts, bytes, 1 - bench_rank, bench_allocate(total), bench_allocate(total), {0}, {0}}};
    struct batch *batch = &trial.batch;
    bench_fill(batch->outgoing, total, bench_rank);
    int requests = method.prepare(batch);
    double seconds = bench_time(take_turns, &trial);
    bench_check(bench_holds(batch->incoming, total, batch->peer), "the last batch");
    bench_report(seconds / 2 / parts);
    for (int i = 0; i < requests; i++) {
        MPI_Request_free(&batch->sends[i]);
        MPI_Request_free(&batch->receives[i]);
    }
    free(batch->outgoing);
    free(batch->incoming);
}

static void run_batches(int argc, char **argv, struct method persistent, struct method partitioned)
{
    static const int parts[] = {1, 8, MOST_PARTS}, sizes[] = {8, 1000, 64 << 10};
    bench_init(argc, argv);
    bench_check(bench_ranks == 2, "the number of ranks, which must be 2");
    for (size_t i = 0; i < LENGTH(parts) * LENGTH(sizes); i++) {
        batch_row("persistent", persistent, parts[i / LENGTH(sizes)], sizes[i % LENGTH(sizes)]);
        batch_row("partitioned", partitioned, parts[i / LENGTH(sizes)], sizes[i % LENGTH(sizes)]);
    }
    bench_finalize();
}
