/* A job that ends in the way that its argument names. Rank 1 is the one at fault, unless
 * "kill" is followed by the digits of others. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *ending;
static int rank;

static int is(const char *name) { return strcmp(ending, name) == 0; }

/* The date of the file that TIME_OF_FAULT names tells how long the job took to end. */
static void note_the_time(void)
{
    if (getenv("TIME_OF_FAULT"))
        fclose(fopen(getenv("TIME_OF_FAULT"), "w"));
}

static void wait_for_ever(void)
{
    int word;
    MPI_Recv(&word, 1, MPI_INT, !rank, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void poll_for_ever(void)
{
    int word, found = 0;
    MPI_Request request;
    MPI_Irecv(&word, 1, MPI_INT, !rank, 7, MPI_COMM_WORLD, &request);
    while (!found) {
        if (rank == 0)
            MPI_Test(&request, &found, MPI_STATUS_IGNORE);
        else
            MPI_Iprobe(0, 8, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        usleep(1000);
    }
}

static void wait_for_checkpoint_signal(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    puts("ready");
    int signal;
    sigwait(&signals, &signal);
    puts("checkpoint");
}

int main(int argc, char **argv)
{
    ending = argv[1];
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    if (is("checkpoint")) {
        wait_for_checkpoint_signal();
    } else if (is("nested")) {
        char command[4096];
        snprintf(command, sizeof command, "'%s' clean", argv[0]);
        if (rank == 1 && system(command) != 0)
            return 1;
    } else if (!is("clean") && !is("late-failure")) {
        puts("ready");
        if (is("kill") && rank < 10 && strchr(argc > 2 ? argv[2] : "1", '0' + rank)) {
            note_the_time();
            raise(SIGKILL);
        }
        if (rank == 1 && is("desert")) {
            note_the_time();
            exit(0);
        }
        if (rank == 1 && is("abort")) {
            note_the_time();
            printf("last words");
            MPI_Abort(MPI_COMM_WORLD, atoi(argv[2]));
        }
        if (is("polling"))
            poll_for_ever();
        wait_for_ever();
    }

    MPI_Finalize();
    if (is("late-failure")) {
        if (rank == 1)
            return 5;
        sleep(1);
    }
    printf("rank %d of %d is done\n", rank, size);
    return 0;
}
