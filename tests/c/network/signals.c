/* A fabric's library must leave the program its signals, its environment and its C library. */
#include "check.h"

#include <signal.h>
#include <sys/mman.h>

static struct sigaction before[32];

static void on_signal(int number)
{
    (void)number;
}

static void all_is_as_before(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    for (int number = 1; number < LENGTH(before); number++) {
        struct sigaction now;
        sigaction(number, NULL, &now);
        if (now.sa_handler != before[number].sa_handler)
            FAIL("the handler of signal %d has changed", number);
    }
    stack_t stack;
    sigaltstack(NULL, &stack);
    CHECK(stack.ss_flags & SS_DISABLE);
    CHECK(getenv("FI_MR_CACHE_MAX_COUNT") == NULL);
}

static void pages_still_move(void)
{
    enum { PAGE = 4096 };
    char *pages = mmap(NULL, 2 * PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mremap(pages, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, pages + PAGE) == pages + PAGE);
}

int main(int argc, char **argv)
{
    signal(SIGSEGV, on_signal);
    signal(SIGTERM, on_signal);
    for (int number = 1; number < LENGTH(before); number++)
        sigaction(number, NULL, &before[number]);
    test_init(argc, argv);
    RUN(all_is_as_before);
    RUN(pages_still_move);
    return test_finish();
}
