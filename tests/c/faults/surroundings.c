/* Things that real programs and their profilers do round their messages. */
#include "p2p.h"
#include "single_copy.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>

static volatile sig_atomic_t ticks;

static void tick(int signal)
{
    ticks = 1;
}

static void timer_signals_interrupt_every_wait(void)
{
    /* Without SA_RESTART, so that the library sees EINTR. */
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, NULL);
    FOR_EACH_SIZE(bytes) {
        for (int sender = 0; sender < 2; sender++) {
            for (double end = MPI_Wtime() + 0.01; world_rank == 0 && MPI_Wtime() < end;)
                usleep(1000);
            if (world_rank == sender)
                send_pattern(bytes, right_rank(), 1);
            else
                receive_pattern(bytes, left_rank(), 1);
        }
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    CHECK(ticks);
}

static void signal_handlers_stay_the_programs(void)
{
    const int signals[] = {SIGHUP, SIGINT,  SIGQUIT, SIGILL,  SIGABRT, SIGBUS,
                           SIGFPE, SIGSEGV, SIGTERM, SIGUSR1, SIGUSR2};
    for (int i = 0; i < LENGTH(signals); i++) {
        struct sigaction action;
        sigaction(signals[i], NULL, &action);
        CHECK(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
    }
}

/* A copy that rounds its length up, or writes to the send buffer, dies here. */
static void buffers_end_at_an_unmapped_page(void)
{
    size_t page = sysconf(_SC_PAGESIZE), span = 64 * page;
    char *start = mmap(NULL, span + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED);
    char *end = start + span;
    for (size_t bytes = 0; bytes <= span; bytes += 1 + bytes / 70) {
        mprotect(start, span, PROT_READ | PROT_WRITE);
        if (world_rank == 0) {
            fill_pattern(end - bytes, bytes, bytes);
            mprotect(start, span, PROT_READ);
            MPI_Send(end - bytes, bytes, MPI_BYTE, 1, 0, WORLD);
        } else {
            MPI_Recv(end - bytes, bytes, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK_PATTERN(end - bytes, bytes, bytes);
        }
    }
    munmap(start, span + page);
}

static void same_address_gets_new_pages(void)
{
    char *data = NULL;
    for (int round = 0; round < 4; round++) {
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | (data ? MAP_FIXED : 0);
        data = mmap(data, LARGE, PROT_READ | PROT_WRITE, flags, -1, 0);
        CHECK(data != MAP_FAILED);
        if (world_rank == 0) {
            fill_pattern(data, LARGE, round);
            MPI_Send(data, LARGE, MPI_BYTE, 1, 0, WORLD);
        } else {
            MPI_Recv(data, LARGE, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK_PATTERN(data, LARGE, round);
        }
    }
    munmap(data, LARGE);
}

/* Must be the last case: rank 0 may be gone before its messages are asked for. */
static void sender_finalizes_first(void)
{
    if (world_rank == 1)
        usleep(100000);
    for (int tag = 0; tag < 2000; tag++) {
        if (world_rank == 0)
            send_pattern(tag, 1, tag);
        else
            receive_pattern(tag, 0, tag);
    }
}

int main(int argc, char **argv)
{
    test_init_denying_single_copy(argc, argv);
    CHECK_EQ(world_size, 2);
    RUN(timer_signals_interrupt_every_wait);
    RUN(buffers_end_at_an_unmapped_page);
    RUN(same_address_gets_new_pages);
    RUN(signal_handlers_stay_the_programs);
    sender_finalizes_first();
    return test_finish();
}
