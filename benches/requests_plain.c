/* The rows of requests.c, done with a plain nonblocking message for each part. */
#include "requests_trial.h"

static int prepare_nothing(struct batch *it)
{
    (void)it;
    return 0;
}

static void send_plainly(struct batch *it)
{
    for (int i = 0; i < it->parts; i++)
        MPI_Isend(it->outgoing + i * it->bytes, it->bytes, MPI_BYTE, it->peer, 0, MPI_COMM_WORLD,
                  &it->sends[i]);
    MPI_Waitall(it->parts, it->sends, MPI_STATUSES_IGNORE);
}

static void receive_plainly(struct batch *it)
{
    for (int i = 0; i < it->parts; i++)
        MPI_Irecv(it->incoming + i * it->bytes, it->bytes, MPI_BYTE, it->peer, 0, MPI_COMM_WORLD,
                  &it->receives[i]);
    MPI_Waitall(it->parts, it->receives, MPI_STATUSES_IGNORE);
}

int main(int argc, char **argv)
{
    struct method plain = {prepare_nothing, send_plainly, receive_plainly};
    run_batches(argc, argv, plain, plain);
}
