/* A rank's children take nothing from it, however they end. */
#include "p2p.h"

#include <sys/wait.h>
#include <unistd.h>

enum { BYTES = AMOUNT(4 << 20, 1 << 20) };

static void exchange(char *mine, char *got, int seed)
{
    MPI_Sendrecv(mine, BYTES, MPI_BYTE, right_rank(), 0, got, BYTES, MPI_BYTE, left_rank(), 0,
                 WORLD, MPI_STATUS_IGNORE);
    CHECK_PATTERN(got, BYTES, seed + left_rank());
}

static void overwrite_in_a_child(char *mine, char *got, int seed)
{
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        CHECK_PATTERN(mine, BYTES, seed + world_rank);
        memset(mine, 0, BYTES);
        memset(got, 0, BYTES);
        /* Not _exit: the library's exit handlers must be harmless too. */
        exit(7);
    }
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 7);
}

static void exchange_round_children(char *mine, char *got)
{
    for (int seed = 0; seed <= 100; seed += 100) {
        fill_pattern(mine, BYTES, seed + world_rank);
        exchange(mine, got, seed);
        CHECK_EQ(WEXITSTATUS(system("exit 3")), 3);
        overwrite_in_a_child(mine, got, seed);
        CHECK_PATTERN(got, BYTES, seed + left_rank());
        memset(got, 0, BYTES);
        exchange(mine, got, seed);
    }
}

static void child_keeps_the_bytes_of_the_fork(char *memory)
{
    int go[2], status;
    CHECK_EQ(pipe(go), 0);
    fill_pattern(memory, BYTES, 1);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        CHECK_EQ(read(go[0], &(char){0}, 1), 1);
        CHECK_PATTERN(memory, BYTES, 1);
        _exit(7);
    }
    fill_pattern(memory, BYTES, 2);
    CHECK_EQ(write(go[1], "", 1), 1);
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 7);
}

static void with_malloc(void)
{
    char *memory = malloc(2 * BYTES);
    exchange_round_children(memory, memory + BYTES);
    free(memory);
}

static void with_alloc_mem(void)
{
    char *memory;
    MPI_Alloc_mem(2 * BYTES, MPI_INFO_NULL, &memory);
    child_keeps_the_bytes_of_the_fork(memory + BYTES / 2);
    exchange_round_children(memory, memory + BYTES);
    MPI_Free_mem(memory);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(with_malloc);
    RUN(with_alloc_mem);
    return test_finish();
}
