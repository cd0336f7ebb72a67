/* Makes the mistake that its argument names. The job must end there, with a message. */
#include "p2p.h"

int main(int argc, char **argv)
{
    const char *mistake = argv[1];
    if (strcmp(mistake, "call before init") == 0)
        send_int(0, 0, 0);
    test_init(argc, argv);

    if (strcmp(mistake, "call after finalize") == 0) {
        MPI_Finalize();
        send_int(0, 0, 0);
    } else if (world_rank == 0) {
        /* Only the end of the job releases this rank. */
        send_pattern(1234, 1, 77);
        await_rank(1);
    } else if (strcmp(mistake, "truncation") == 0) {
        char data[567];
        MPI_Recv(data, sizeof data, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD,
                 MPI_STATUS_IGNORE);
    } else if (strcmp(mistake, "second init") == 0) {
        MPI_Init(&argc, &argv);
    } else {
        if (strcmp(mistake, "bad rank with MPI_ERRORS_ABORT") == 0)
            MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ABORT);
        send_int(0, 42, 0);
    }
    puts("survived");
    return EXIT_SUCCESS;
}
