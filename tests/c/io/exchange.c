/* One MPI runs the case `store`, and another runs `load` on its files, with any number of ranks. */
#include "files.h"

enum { ROWS = 50, COLUMNS = 120 };

static const char *const REPRESENTATIONS[] = {"native", "external32"};

/* Each file is an array of doubles followed by one of ints. A rank has some columns of both. */
static void visit_files(bool stores)
{
    int width = COLUMNS / world_size, first = world_rank * width, count = ROWS * width;
    double reals[ROWS * COLUMNS], found_reals[ROWS * COLUMNS];
    int integers[ROWS * COLUMNS], found_integers[ROWS * COLUMNS];
    for (int i = 0; i < count; i++) {
        integers[i] = 1000 - (i / width * COLUMNS + first + i % width);
        reals[i] = integers[i] / 3.0;
    }
    struct {
        MPI_Datatype type;
        MPI_Offset start;
        void *expected, *found;
        size_t size;
    } arrays[] = {{MPI_DOUBLE, 0, reals, found_reals, sizeof(double)},
                  {MPI_INT, sizeof reals, integers, found_integers, sizeof(int)}};

    for (int r = 0; r < LENGTH(REPRESENTATIONS); r++) {
        int mode = stores ? MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY : MPI_MODE_RDONLY;
        MPI_File file = open_named(REPRESENTATIONS[r], mode, "");
        for (int a = 0; a < LENGTH(arrays); a++) {
            MPI_Datatype columns, type = arrays[a].type;
            MPI_Type_create_subarray(2, (int[]){ROWS, COLUMNS}, (int[]){ROWS, width},
                                     (int[]){0, first}, MPI_ORDER_C, type, &columns);
            MPI_Type_commit(&columns);
            MPI_File_set_view(file, arrays[a].start, type, columns, REPRESENTATIONS[r], MPI_INFO_NULL);
            MPI_Type_free(&columns);
            if (stores) {
                MPI_File_write_all(file, arrays[a].expected, count, type, MPI_STATUS_IGNORE);
                continue;
            }
            memset(arrays[a].found, 0, count * arrays[a].size);
            MPI_File_read_all(file, arrays[a].found, count, type, MPI_STATUS_IGNORE);
            CHECK(memcmp(arrays[a].found, arrays[a].expected, count * arrays[a].size) == 0);
        }
        MPI_File_close(&file);
    }
}

static void store(void)
{
    visit_files(true);
}

static void load(void)
{
    visit_files(false);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(store);
    RUN(load);
    return test_finish();
}
