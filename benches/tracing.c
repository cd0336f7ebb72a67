/* The cheapest calls, whose time under `--trace` is nearly all the tracer's. Each rank talks only
 * to itself, and a row's time is for one event of the trace. */
#include "harness.h"

static int sent, received;

static void ask_rank(void *state, long iterations)
{
    for (long i = 0; i < iterations; i++)
        MPI_Comm_rank(MPI_COMM_SELF, &received);
    sent = 0;
}

static void send_and_receive(void *state, long iterations)
{
    for (long i = 0; i < iterations; i++) {
        sent++;
        MPI_Sendrecv(&sent, 1, MPI_INT, 0, 0, &received, 1, MPI_INT, 0, 0, MPI_COMM_SELF,
                     MPI_STATUS_IGNORE);
    }
}

static void use_requests(void *state, long iterations)
{
    MPI_Request requests[2];
    for (long i = 0; i < iterations; i++) {
        sent++;
        MPI_Irecv(&received, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[0]);
        MPI_Isend(&sent, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
}

static void reduce(void *state, long iterations)
{
    for (long i = 0; i < iterations; i++) {
        sent++;
        MPI_Allreduce(&sent, &received, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF);
    }
}

static void row(const char *calls, void (*run)(void *, long), int events)
{
    if (!bench_row("one event", "of %s", calls))
        return;
    received = -1;
    double seconds = bench_time(run, NULL);
    bench_check(received == sent, "the last result");
    bench_report(seconds / events);
}

int main(int argc, char **argv)
{
    bench_init(argc, argv);
    row("Comm_rank", ask_rank, 2);
    row("Sendrecv", send_and_receive, 4);
    row("Irecv, Isend, Waitall", use_requests, 10);
    row("Allreduce", reduce, 4);
    bench_finalize();
}
