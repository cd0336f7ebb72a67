/* Every collective, on ranks that have a core each. */
#include "collective_rows.h"
#include "harness.h"

static const int sizes[] = {0, 8, 200, 2 << 10, 20000, 160000, 1 << 20, 6000000, 64000000};

int main(int argc, char **argv)
{
    bench_init(argc, argv);
    collective_rows(sizes, LENGTH(sizes), 128000000);
    communicator_rows();
    bench_finalize();
}
