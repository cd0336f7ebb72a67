/* With more ranks than CPUs, a rank that polls in vain gives up its CPU and not its time slice.
 *
 * A token goes round a ring. Ranks that yield poll a few times for each context switch, and ranks
 * that spin until they are preempted poll tens of thousands of times. */
#include "p2p.h"
#include "usage.h"

enum { LAPS = 100, MOST_POLLS_PER_SWITCH = 1000 };
enum form { TEST, TESTALL, TESTANY, TESTSOME, GET_STATUS, IPROBE, FORMS };

static bool poll_once(enum form form, MPI_Request *request)
{
    int done = 0, index;
    if (form == TEST)
        MPI_Test(request, &done, MPI_STATUS_IGNORE);
    else if (form == TESTALL)
        MPI_Testall(1, request, &done, MPI_STATUSES_IGNORE);
    else if (form == TESTANY)
        MPI_Testany(1, request, &index, &done, MPI_STATUS_IGNORE);
    else if (form == TESTSOME)
        MPI_Testsome(1, request, &done, &index, MPI_STATUSES_IGNORE);
    else if (form == GET_STATUS)
        MPI_Request_get_status(*request, &done, MPI_STATUS_IGNORE);
    else
        MPI_Iprobe(left_rank(), 0, WORLD, &done, MPI_STATUS_IGNORE);
    return done;
}

static int poll_for_token(enum form form, long *polls)
{
    int token = -1;
    MPI_Request request = MPI_REQUEST_NULL;
    if (form != IPROBE)
        MPI_Irecv(&token, 1, MPI_INT, left_rank(), 0, WORLD, &request);
    while (!poll_once(form, &request))
        ++*polls;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return form == IPROBE ? receive_int(left_rank(), 0) : token;
}

static void polling_gives_way(void)
{
    for (enum form form = TEST; form < FORMS; form++) {
        long polls = 0, switches = -context_switches();
        for (int lap = 0; lap < LAPS; lap++) {
            if (world_rank == 0)
                send_int(lap, right_rank(), 0);
            CHECK_EQ(poll_for_token(form, &polls), lap);
            if (world_rank != 0)
                send_int(lap, right_rank(), 0);
        }
        switches += context_switches();
        MPI_Allreduce(MPI_IN_PLACE, &polls, 1, MPI_LONG, MPI_SUM, WORLD);
        MPI_Allreduce(MPI_IN_PLACE, &switches, 1, MPI_LONG, MPI_SUM, WORLD);
        if (polls > MOST_POLLS_PER_SWITCH * switches)
            FAIL("form %d polled %ld times for %ld context switches", form, polls, switches);
    }
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(polling_gives_way);
    return test_finish();
}
