/* The sender is in MPI_Finalize, with its requests freed, before any message has been received. */
#include "check.h"

#include <unistd.h>

enum { LONG_MESSAGE = AMOUNT(3 << 20, 3 << 17) };

int main(int argc, char **argv)
{
    test_init(argc, argv);
    static char data[LONG_MESSAGE];
    static const int sizes[] = {8, 100000, LONG_MESSAGE, 8, 8, 8};
    if (world_rank == 0)
        fill_pattern(data, sizeof data, 1);
    else
        usleep(200000);
    for (int i = 0; i < 10 * LENGTH(sizes); i++) {
        int bytes = sizes[i % LENGTH(sizes)];
        if (world_rank == 0) {
            MPI_Request request;
            MPI_Isend(data, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
            MPI_Request_free(&request);
        } else {
            memset(data, 0, bytes);
            MPI_Recv(data, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK_PATTERN(data, bytes, 1);
        }
    }
    return test_finish();
}
