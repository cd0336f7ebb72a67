/* Each function named on the command line exists, and reports that it is not supported. */
#include <dlfcn.h>

#include "check.h"

/* Such a function follows none of its pointers, so one signature can stand for all. */
typedef int any_function(long, long, long, long, long, long, long, long, long, long, long, long);

int main(int argc, char **argv)
{
    test_init(1, argv);
    test_return_errors();
    for (int i = 1; i < argc; i++) {
        any_function *function;
        *(void **)&function = dlsym(RTLD_DEFAULT, argv[i]);
        CHECK(function);
        CHECK_ERROR(function(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0), MPI_ERR_UNSUPPORTED_OPERATION,
                    argv[i]);
    }
    return test_finish();
}
