/* A random program with a known result: no message is lost, reordered or damaged, and memory stays
 * flat. WORKLOAD_SEED chooses the program, and WORKLOAD_MESSAGES how many messages it exchanges. */
#include "usage.h"
#include "workload/collectives.h"
#include "workload/messages.h"
#include "workload/windows.h"

#include <dirent.h>
#include <malloc.h>

enum { TEAMS = 4, ROUNDS_BETWEEN_COUNTS = AMOUNT(32, 4) };

static struct team teams[TEAMS];

static long long setting(const char *name, long long otherwise)
{
    return getenv(name) ? atoll(getenv(name)) : otherwise;
}

static struct team new_team(uint64_t *plan)
{
    struct team team;
    MPI_Request request;
    int colours = 1 + below(plan, 2), direction = below(plan, 2) ? 1 : -1;
    switch (below(plan, 3)) {
    case 0:
        MPI_Comm_dup(MPI_COMM_WORLD, &team.comm);
        break;
    case 1:
        MPI_Comm_idup(MPI_COMM_WORLD, &team.comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        break;
    default:
        MPI_Comm_split(MPI_COMM_WORLD, world_rank % colours, direction * world_rank, &team.comm);
    }
    MPI_Comm_rank(team.comm, &team.rank);
    MPI_Comm_size(team.comm, &team.size);
    return team;
}

/* Every rank draws the same from `plan`. Nothing makes ranks wait for each other between rounds. */
static void play_round(uint64_t plan)
{
    struct team *team = &teams[below(&plan, TEAMS)];
    int kind = below(&plan, 100);
    if (kind < 2) {
        MPI_Comm_free(&team->comm);
        *team = new_team(&plan);
    } else if (kind < 4) {
        use_window(team, &plan);
    } else if (kind < 7) {
        funnel(team, &plan);
    } else if (kind < 17) {
        struct collective pending = start_collective(team, &plan);
        exchange(&teams[below(&plan, TEAMS)], &plan);
        finish_collective(&pending);
    } else {
        exchange(team, &plan);
    }
}

struct footprint {
    long long heap, resident, descriptors;
};

static struct footprint footprint(void)
{
    struct mallinfo2 heap = mallinfo2();
    struct footprint now = {heap.uordblks + heap.hblkhd, memory_bytes("VmRSS")};
    DIR *descriptors = opendir("/proc/self/fd");
    while (readdir(descriptors))
        now.descriptors++;
    closedir(descriptors);
    return now;
}

/* Plays until the job has received `goal` messages. Ends with nothing in flight and no team. */
static long long play_until(long long goal, uint64_t *rounds)
{
    long long total = 0;
    for (int i = 0; i < TEAMS; i++)
        teams[i] = new_team(rounds);
    while (total < goal) {
        for (int i = 0; i < ROUNDS_BETWEEN_COUNTS; i++)
            play_round(fork_seed(rounds, 0));
        long long counts[] = {messages_sent, messages_received};
        MPI_Allreduce(MPI_IN_PLACE, counts, 2, MPI_LONG_LONG, MPI_SUM, MPI_COMM_WORLD);
        CHECK_EQ(counts[0], counts[1]);
        total = counts[1];
    }
    for (int i = 0; i < TEAMS; i++) {
        int is_left;
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, teams[i].comm, &is_left, MPI_STATUS_IGNORE);
        CHECK(!is_left);
        MPI_Comm_free(&teams[i].comm);
    }
    return total;
}

static void random_program(void)
{
    uint64_t rounds = setting("WORKLOAD_SEED", 1);
    long long goal = setting("WORKLOAD_MESSAGES", AMOUNT(200000, 5000));
    prepare_messages(rounds);
    play_until(goal / 4, &rounds);
    struct footprint warm = footprint();
    long long total = play_until(goal, &rounds);
    struct footprint last = footprint();
    if (world_rank == 0)
        printf("%lld messages; rank 0 went from %lld to %lld KiB of heap, %lld to %lld KiB in all\n",
               total, warm.heap >> 10, last.heap >> 10, warm.resident >> 10, last.resident >> 10);
    /* Pools keep the most that was ever needed, and a peer's connection is made on first use. */
    CHECK_BELOW(last.heap - warm.heap, 16 * MIB);
    CHECK_BELOW(last.resident - warm.resident, 32 * MIB);
    CHECK_BELOW(last.descriptors - warm.descriptors, 4 + 2 * world_size);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    if (world_rank == 0 && getenv("WORKLOAD_SAYS_READY"))
        puts("ready");
    RUN(random_program);
    return test_finish();
}
