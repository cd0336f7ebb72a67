/* A fabric's library must leave the program its signal handlers, its signal stack and its environment. */
#include "check.h"

#include <signal.h>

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

int main(int argc, char **argv)
{
    signal(SIGSEGV, on_signal);
    signal(SIGTERM, on_signal);
    for (int number = 1; number < LENGTH(before); number++)
        sigaction(number, NULL, &before[number]);
    test_init(argc, argv);
    RUN(all_is_as_before);
    return test_finish();
}
