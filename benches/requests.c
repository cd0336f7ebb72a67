/* Persistent and partitioned requests. */
#include "requests_trial.h"

static int prepare_persistent(struct batch *it)
{
    for (int i = 0; i < it->parts; i++) {
        MPI_Send_init(it->outgoing + i * it->bytes, it->bytes, MPI_BYTE, it->peer, 0,
                      MPI_COMM_WORLD, &it->sends[i]);
        MPI_Recv_init(it->incoming + i * it->bytes, it->bytes, MPI_BYTE, it->peer, 0,
                      MPI_COMM_WORLD, &it->receives[i]);
    }
    return it->parts;
}

static void send_persistent(struct batch *it)
{
    MPI_Startall(it->parts, it->sends);
    MPI_Waitall(it->parts, it->sends, MPI_STATUSES_IGNORE);
}

static void receive_persistent(struct batch *it)
{
    MPI_Startall(it->parts, it->receives);
    MPI_Waitall(it->parts, it->receives, MPI_STATUSES_IGNORE);
}

static int prepare_partitioned(struct batch *it)
{
    MPI_Psend_init(it->outgoing, it->parts, it->bytes, MPI_BYTE, it->peer, 0, MPI_COMM_WORLD,
                   MPI_INFO_NULL, it->sends);
    MPI_Precv_init(it->incoming, it->parts, it->bytes, MPI_BYTE, it->peer, 0, MPI_COMM_WORLD,
                   MPI_INFO_NULL, it->receives);
    return 1;
}

static void send_partitioned(struct batch *it)
{
    MPI_Start(it->sends);
    for (int i = 0; i < it->parts; i++)
        MPI_Pready(i, it->sends[0]);
    MPI_Wait(it->sends, MPI_STATUS_IGNORE);
}

static void receive_partitioned(struct batch *it)
{
    MPI_Start(it->receives);
    MPI_Wait(it->receives, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    run_batches(argc, argv, (struct method){prepare_persistent, send_persistent, receive_persistent},
                (struct method){prepare_partitioned, send_partitioned, receive_partitioned});
}
