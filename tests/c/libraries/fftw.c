/* Transforms a plane wave, which must become one peak, and then noise, of whose transform it prints
 * every bit in a checksum. The plan is estimated, so the arithmetic is the same on any MPI. */
#include <complex.h>
#include <fftw3-mpi.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { ROWS = 61, COLUMNS = 500 };

int main(int argc, char **argv)
{
    ptrdiff_t rows, first;
    MPI_Init(&argc, &argv);
    fftw_mpi_init();
    fftw_complex *data = fftw_alloc_complex(
        fftw_mpi_local_size_2d(ROWS, COLUMNS, MPI_COMM_WORLD, &rows, &first));
    fftw_plan plan = fftw_mpi_plan_dft_2d(ROWS, COLUMNS, data, data, MPI_COMM_WORLD, FFTW_FORWARD,
                                          FFTW_ESTIMATE);
    ptrdiff_t begin = first * COLUMNS, count = rows * COLUMNS;

    for (ptrdiff_t i = 0; i < count; i++)
        data[i] = cexp(2 * M_PI * I * (40.0 * ((begin + i) / COLUMNS) / ROWS + 7.0 * i / COLUMNS));
    fftw_execute(plan);
    uint64_t sums[2] = {0, 0};
    for (ptrdiff_t i = 0; i < count; i++)
        sums[0] += cabs(data[i] - (begin + i == 40 * COLUMNS + 7) * ROWS * COLUMNS) > 1e-6;

    for (ptrdiff_t i = 0; i < count; i++)
        data[i] = (begin + i) * 2654435761u % 1009;
    fftw_execute(plan);
    for (ptrdiff_t i = 0; i < count; i++) {
        uint64_t bits[2];
        memcpy(bits, data + i, sizeof bits);
        sums[1] += (bits[0] + 3 * bits[1]) * (2 * (begin + i) + 1);
    }
    MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    if (first == 0)
        printf("result: %" PRIu64 " wrong, checksum %" PRIx64 "\n", sums[0], sums[1]);
    return MPI_Finalize();
}
