/* Solves Poisson's equation on the unit square by conjugate gradients, and checks the result.
 *
 *     mpicc -O2 poisson.c -lm -o poisson && mpiexec -n 4 ./poisson
 *
 * The equation is -laplace(u) = f with u = 0 on the boundary, and f is chosen so that u is known.
 * Each rank holds a band of the grid's rows, and a ghost row on either side of it.
 */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 256, MAX_ITERATIONS = 10 * N }; /* N by N interior points */
static const double SPACING = 1.0 / (N + 1);

typedef double Row[N + 2]; /* with a boundary point at each end */

static int rank, size;
static int first_row, rows; /* this rank's band; its rows have the indices 1 to `rows` */

static double exact(double x, double y) { return x * (1 - x) * exp(x) * y * (1 - y); }

static double source(double x, double y) {
    return exp(x) * (x * (3 + x) * y * (1 - y) + 2 * x * (1 - x));
}

static Row *new_band(void) {
    Row *band = calloc(rows + 2, sizeof(Row));
    if (!band) MPI_Abort(MPI_COMM_WORLD, 1);
    return band;
}

static void exchange_ghost_rows(Row *v) {
    int above = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    int below = rank < size - 1 ? rank + 1 : MPI_PROC_NULL;
    MPI_Request requests[4];
    MPI_Irecv(v[0], N + 2, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(v[rows + 1], N + 2, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(v[1], N + 2, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(v[rows], N + 2, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, &requests[3]);
    MPI_Status statuses[4];
    MPI_Waitall(4, requests, statuses);
}

/* out = A v, where A is the five-point stencil. */
static void apply_stencil(Row *v, Row *out) {
    exchange_ghost_rows(v);
    for (int i = 1; i <= rows; i++)
        for (int j = 1; j <= N; j++)
            out[i][j] = 4 * v[i][j] - v[i - 1][j] - v[i + 1][j] - v[i][j - 1] - v[i][j + 1];
}

static double dot(Row *a, Row *b) {
    double sum = 0;
    for (int i = 1; i <= rows; i++)
        for (int j = 1; j <= N; j++) sum += a[i][j] * b[i][j];
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return sum;
}

/* out = a + scale b */
static void add_scaled(Row *out, Row *a, double scale, Row *b) {
    for (int i = 1; i <= rows; i++)
        for (int j = 1; j <= N; j++) out[i][j] = a[i][j] + scale * b[i][j];
}

/* Improves u, which starts as zero, and returns the number of iterations. */
static int solve(Row *u) {
    Row *residual = new_band(), *direction = new_band(), *image = new_band();
    for (int i = 1; i <= rows; i++)
        for (int j = 1; j <= N; j++)
            direction[i][j] = residual[i][j] =
                SPACING * SPACING * source((first_row + i) * SPACING, j * SPACING);

    double norm = dot(residual, residual), goal = norm * 1e-20;
    int iterations = 0;
    for (; norm > goal && iterations < MAX_ITERATIONS; iterations++) {
        apply_stencil(direction, image);
        double step = norm / dot(direction, image);
        add_scaled(u, u, step, direction);
        add_scaled(residual, residual, -step, image);
        double previous_norm = norm;
        norm = dot(residual, residual);
        add_scaled(direction, residual, norm / previous_norm, direction);
    }
    free(residual);
    free(direction);
    free(image);
    return iterations;
}

static double largest_error(Row *u) {
    double largest = 0;
    for (int i = 1; i <= rows; i++)
        for (int j = 1; j <= N; j++) {
            double error = fabs(u[i][j] - exact((first_row + i) * SPACING, j * SPACING));
            largest = isnan(error) ? INFINITY : fmax(largest, error);
        }
    MPI_Allreduce(MPI_IN_PLACE, &largest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return largest;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size > N) {
        if (rank == 0) fprintf(stderr, "%d rows cannot be shared by %d ranks\n", N, size);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    first_row = rank * N / size;
    rows = (rank + 1) * N / size - first_row;

    Row *u = new_band();
    double start = MPI_Wtime();
    int iterations = solve(u);
    double seconds = MPI_Wtime() - start;

    /* The stencil's error is at most spacing^2 / 96 times the largest fourth derivative, 4e. */
    double error = largest_error(u), bound = SPACING * SPACING / 96 * 4 * exp(1);
    if (rank == 0) {
        printf("Poisson's equation on a %d x %d grid, %d ranks\n", N, N, size);
        printf("%d iterations of conjugate gradients in %.3f s\n", iterations, seconds);
        printf("largest error %.2e, bound %.2e: %s\n", error, bound,
               error <= bound ? "correct" : "WRONG");
    }
    free(u);
    MPI_Finalize();
    return error <= bound ? EXIT_SUCCESS : EXIT_FAILURE;
}
