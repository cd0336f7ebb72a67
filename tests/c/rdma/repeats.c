/* Rank 0 does one thing many times, so that its counts show the cost of each. */
#include "single_copy.h"

#include <signal.h>
#include <sys/resource.h>

#define WORLD MPI_COMM_WORLD

enum { TIMES = 10, LONG = 512 << 10 };

static void send_repeatedly(char *buffer, int bytes, int times)
{
    for (int i = 0; i < times; i++) {
        if (world_rank == 0) {
            memset(buffer, i, bytes);
            MPI_Send(buffer, bytes, MPI_BYTE, 1, 0, WORLD);
        } else {
            MPI_Recv(buffer, bytes, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK(buffer[0] == (char)i && buffer[bytes - 1] == (char)i);
        }
    }
}

static void short_sends(void)
{
    send_repeatedly((char[8]){0}, 8, 100 * TIMES);
}

static void long_sends(void)
{
    send_repeatedly(malloc(LONG), LONG, TIMES);
}

static void long_sends_from_mpi_memory(void)
{
    char *buffer;
    MPI_Alloc_mem(LONG, MPI_INFO_NULL, &buffer);
    send_repeatedly(buffer, LONG, TIMES);
    MPI_Free_mem(buffer);
}

/* The first put asks for the key, and goes by message itself. */
static void long_puts(void)
{
    char *memory, *data = new_pattern(LONG, 1);
    MPI_Win win;
    MPI_Win_allocate(LONG, 1, MPI_INFO_NULL, WORLD, &memory, &win);
    MPI_Win_fence(0, win);
    for (int i = 0; i <= TIMES; i++) {
        int bytes = i == 0 ? 1024 : LONG;
        if (world_rank == 0)
            MPI_Put(data, bytes, MPI_BYTE, 1, 0, bytes, MPI_BYTE, win);
        MPI_Win_fence(0, win);
    }
    if (world_rank == 1)
        CHECK_PATTERN(memory, LONG, 1);
    MPI_Win_free(&win);
}

/* Leaves less lockable memory than a long message takes, beyond what the transport has taken. */
static void use_up_locked_memory(void)
{
    char line[256];
    unsigned long pinned_kib = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        sscanf(line, "VmPin: %lu", &pinned_kib);
    fclose(status);
    CHECK(pinned_kib > 0);
    rlim_t limit = (pinned_kib << 10) + LONG - 4096;
    CHECK_EQ(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){limit, limit}), 0);
}

static void die_while_sending(void)
{
    MPI_Request request;
    char *buffer = calloc(LONG, 16);
    MPI_Barrier(WORLD);
    if (world_rank == 1) {
        MPI_Isend(buffer, 16 * LONG, MPI_BYTE, 0, 0, WORLD, &request);
        raise(SIGKILL);
    }
    for (int i = 0; i < 2; i++)
        MPI_Recv(buffer, 16 * LONG, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    if (getenv("DENY_USERFAULTFD"))
        deny_system_call(SYS_userfaultfd);
    test_init(argc, argv);
    RUN(short_sends);
    /* This one and the last run only if they are named. */
    if (argc > 1)
        RUN(use_up_locked_memory);
    RUN(long_sends);
    RUN(long_sends_from_mpi_memory);
    RUN(long_puts);
    if (argc > 1)
        RUN(die_while_sending);
    return test_finish();
}
