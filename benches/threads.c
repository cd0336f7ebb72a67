/* The message rate between two ranks under MPI_THREAD_MULTIPLE. Every time is for one message. */
#include "harness.h"

#include <pthread.h>
#include <stdlib.h>

enum { WINDOW = 64, MOST_THREADS = 4 };

/* One thread's messages, which go to its twin on the other rank. */
struct stream {
    int tag, bytes;
    long windows;
    char *messages;
    pthread_t thread;
};

struct streams {
    int count;
    struct stream each[MOST_THREADS];
};

/* A window of nonblocking messages, then one reply. */
static void *run_stream(void *state)
{
    struct stream *it = state;
    MPI_Request requests[WINDOW];
    for (long window = 0; window < it->windows; window++) {
        for (int i = 0; i < WINDOW; i++) {
            char *message = it->messages + i * it->bytes;
            if (bench_rank == 0)
                MPI_Isend(message, it->bytes, MPI_BYTE, 1, it->tag, MPI_COMM_WORLD, &requests[i]);
            else
                MPI_Irecv(message, it->bytes, MPI_BYTE, 0, it->tag, MPI_COMM_WORLD, &requests[i]);
        }
        MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
        if (bench_rank == 0)
            MPI_Recv(NULL, 0, MPI_BYTE, 1, it->tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        else
            MPI_Send(NULL, 0, MPI_BYTE, 0, it->tag, MPI_COMM_WORLD);
    }
    return NULL;
}

static void run_streams(void *state, long iterations)
{
    struct streams *streams = state;
    for (int i = 0; i < streams->count; i++)
        streams->each[i].windows = iterations;
    for (int i = 1; i < streams->count; i++) {
        struct stream *it = &streams->each[i];
        bench_check(pthread_create(&it->thread, NULL, run_stream, it) == 0, "starting a thread");
    }
    run_stream(&streams->each[0]);
    for (int i = 1; i < streams->count; i++)
        pthread_join(streams->each[i].thread, NULL);
}

static void rate_row(int threads, int bytes)
{
    if (!bench_row("message rate", "%s, %d threads", bench_size_name(bytes), threads))
        return;
    struct streams streams = {.count = threads};
    for (int i = 0; i < threads; i++) {
        streams.each[i] =
            (struct stream){.tag = i, .bytes = bytes, .messages = bench_allocate(WINDOW * bytes)};
        if (bench_rank == 0)
            bench_fill(streams.each[i].messages, WINDOW * bytes, i);
    }
    double seconds = bench_time(run_streams, &streams);
    for (int i = 0; i < threads; i++) {
        bench_check(bench_holds(streams.each[i].messages, WINDOW * bytes, i), "a window");
        free(streams.each[i].messages);
    }
    bench_report(seconds / WINDOW / threads);
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    bench_init(argc, argv);
    bench_check(provided == MPI_THREAD_MULTIPLE, "the thread level");
    bench_check(bench_ranks == 2, "the number of ranks, which must be 2");
    for (int threads = 1; threads <= MOST_THREADS; threads *= 2) {
        rate_row(threads, 8);
        rate_row(threads, 1000);
    }
    bench_finalize();
}
