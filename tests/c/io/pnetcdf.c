/* A record variable through a prebuilt PnetCDF: written by columns, read back by rows. */
#include <pnetcdf.h>

#include "check.h"

#define NC(call) CHECK_TEXT(ncmpi_strerror(call), ncmpi_strerror(NC_NOERR))

enum { STEPS = 3, SIDE = 60 };

static int value_at(int step, int row, int column)
{
    return (step * SIDE + row) * SIDE + column;
}

static void write_columns(void)
{
    int file, dimensions[3], variable, width = SIDE / world_size, first = world_rank * width;
    NC(ncmpi_create(MPI_COMM_WORLD, "field.nc", NC_CLOBBER | NC_64BIT_DATA, MPI_INFO_NULL, &file));
    NC(ncmpi_def_dim(file, "time", NC_UNLIMITED, &dimensions[0]));
    NC(ncmpi_def_dim(file, "y", SIDE, &dimensions[1]));
    NC(ncmpi_def_dim(file, "x", SIDE, &dimensions[2]));
    NC(ncmpi_def_var(file, "field", NC_INT, 3, dimensions, &variable));
    NC(ncmpi_enddef(file));
    static int values[STEPS][SIDE * SIDE];
    for (int step = 0; step < STEPS; step++) {
        for (int i = 0; i < SIDE * width; i++)
            values[step][i] = value_at(step, i / width, first + i % width);
        MPI_Offset start[] = {step, 0, first}, count[] = {1, SIDE, width};
        /* The library merges its nonblocking requests into one view. */
        if (step == 0)
            NC(ncmpi_put_vara_int_all(file, variable, start, count, values[step]));
        else
            NC(ncmpi_iput_vara_int(file, variable, start, count, values[step], NULL));
    }
    NC(ncmpi_wait_all(file, NC_REQ_ALL, NULL, NULL));
    NC(ncmpi_close(file));
}

static void read_rows(void)
{
    int file, variable, height = SIDE / world_size, first = world_rank * height;
    static int values[STEPS * SIDE * SIDE];
    NC(ncmpi_open(MPI_COMM_WORLD, "field.nc", NC_NOWRITE, MPI_INFO_NULL, &file));
    NC(ncmpi_inq_varid(file, "field", &variable));
    MPI_Offset start[] = {0, first, 0}, count[] = {STEPS, height, SIDE};
    NC(ncmpi_get_vara_int_all(file, variable, start, count, values));
    for (int i = 0; i < STEPS * height * SIDE; i++)
        CHECK_EQ(values[i], value_at(i / SIDE / height, first + i / SIDE % height, i % SIDE));
    NC(ncmpi_close(file));
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    RUN(write_columns);
    RUN(read_rows);
    return test_finish();
}
