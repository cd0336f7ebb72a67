/* Run in a folder whose file system holds less than 1 MiB. */
#include "files.h"

enum { INTS = 1 << 19 };

/* A sparse file has no room behind its holes, which a store through a mapping would die of. */
static void every_way_of_writing_reports_it(void)
{
    int *data = new_pattern(INTS * sizeof(int), 1), blocks[] = {16, 20000, INTS};
    for (int method = 0; method < LENGTH(METHODS); method++) {
        for (int variant = 0; variant < 4 * LENGTH(blocks); variant++) {
            bool sparse = variant & 1, collective = variant & 2;
            MPI_File file = open_empty(METHODS[method]);
            MPI_File_set_size(file, sparse ? INTS * sizeof(int) * world_size : 0);
            interleave(file, 0, blocks[variant / 4], MPI_INT);
            MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
            int code = (collective ? MPI_File_write_all : MPI_File_write)(file, data, INTS, MPI_INT,
                                                                          MPI_STATUS_IGNORE);
            CHECK_ERROR(code, MPI_ERR_NO_SPACE, NAME, "No space left");
            CHECK_ERROR(MPI_File_close(&file), MPI_SUCCESS);
        }
    }
    free(data);
}

static void so_does_preallocation(void)
{
    MPI_File file = open_empty("");
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_File_preallocate(file, 2 << 20), MPI_ERR_NO_SPACE);
    MPI_File_close(&file);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(every_way_of_writing_reports_it);
    RUN(so_does_preallocation);
    return test_finish();
}
