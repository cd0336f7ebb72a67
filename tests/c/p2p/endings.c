/* Operations whose requests were freed, or that fail, still end as the standard says. */
#include "p2p.h"

enum { FREED = 200 };

static void a_failed_operation_tests_as_complete(void)
{
    char *mine = new_pattern(LARGE, 1), got[8];
    MPI_Request request;
    MPI_Status status = dirty_status();
    int done = 0, code = MPI_SUCCESS, class;
    test_return_errors();
    MPI_Isendrecv(mine, LARGE, MPI_BYTE, right_rank(), 3, got, 8, MPI_BYTE, MPI_ANY_SOURCE,
                  MPI_ANY_TAG, WORLD, &request);
    while (code == MPI_SUCCESS && !done)
        code = MPI_Test(&request, &done, &status);
    MPI_Error_class(code, &class);
    CHECK_EQ(class, MPI_ERR_TRUNCATE);
    CHECK_EQ(done, 1);
    CHECK_STATUS(status, left_rank(), 3, 8);
    free(mine);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(a_failed_operation_tests_as_complete);

    /* MPI_Finalize completes these (11.2.2), though some ranks meet in none of its barriers. */
    int mine[FREED], (*got)[FREED] = calloc(world_size, sizeof *got);
    MPI_Request request;
    for (int i = 0; i < FREED; i++) {
        mine[i] = i + 1;
        for (int peer = 0; peer < world_size; peer++) {
            MPI_Irecv(&got[peer][i], 1, MPI_INT, peer, i, WORLD, &request);
            MPI_Request_free(&request);
            MPI_Isend(&mine[i], 1, MPI_INT, peer, i, WORLD, &request);
            MPI_Request_free(&request);
        }
    }
    int verdict = test_finish();
    for (int peer = 0; peer < world_size; peer++)
        for (int i = 0; i < FREED; i++)
            CHECK_EQ(got[peer][i], i + 1);
    return verdict;
}
