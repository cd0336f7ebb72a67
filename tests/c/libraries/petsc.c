/* Solves Poisson's equation on a grid with the solver that the options name, and prints figures
 * that do not depend on the MPI. */
#include <petscdmda.h>
#include <petscksp.h>

enum { SIDE = 20 };

static PetscErrorCode fill_laplacian(DM grid, Mat matrix)
{
    DMDALocalInfo part;
    PetscFunctionBeginUser;
    PetscCall(DMDAGetLocalInfo(grid, &part));
    for (PetscInt j = part.ys; j < part.ys + part.ym; j++)
        for (PetscInt i = part.xs; i < part.xs + part.xm; i++) {
            MatStencil at[] = {{.i = i, .j = j}, {.i = i - 1, .j = j}, {.i = i + 1, .j = j},
                               {.i = i, .j = j - 1}, {.i = i, .j = j + 1}};
            for (int k = 0; k < 5; k++) {
                PetscScalar weight = k == 0 ? 4 : -1;
                if (at[k].i >= 0 && at[k].i < part.mx && at[k].j >= 0 && at[k].j < part.my)
                    PetscCall(MatSetValuesStencil(matrix, 1, at, 1, at + k, &weight, ADD_VALUES));
            }
        }
    PetscCall(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
    PetscCall(MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY));
    PetscFunctionReturn(PETSC_SUCCESS);
}

int main(int argc, char **argv)
{
    DM grid;
    Mat matrix;
    Vec source, solution;
    KSP solver;
    PetscInt iterations, solves = 1;
    PetscReal peak;
    PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
    PetscCall(DMDACreate2d(PETSC_COMM_WORLD, DM_BOUNDARY_NONE, DM_BOUNDARY_NONE, DMDA_STENCIL_STAR,
                           SIDE, SIDE, PETSC_DECIDE, PETSC_DECIDE, 1, 1, NULL, NULL, &grid));
    PetscCall(DMSetFromOptions(grid));
    PetscCall(DMSetUp(grid));
    PetscCall(DMCreateMatrix(grid, &matrix));
    PetscCall(fill_laplacian(grid, matrix));
    PetscCall(MatCreateVecs(matrix, &solution, &source));
    PetscCall(VecSet(source, 1));

    PetscCall(KSPCreate(PETSC_COMM_WORLD, &solver));
    PetscCall(KSPSetOperators(solver, matrix, matrix));
    PetscCall(KSPSetTolerances(solver, 1e-10, 0, 1e5, 200));
    PetscCall(KSPSetFromOptions(solver));
    PetscCall(PetscOptionsGetInt(NULL, NULL, "-solves", &solves, NULL));
    while (solves-- > 0)
        PetscCall(KSPSolve(solver, source, solution));
    PetscCall(KSPGetIterationNumber(solver, &iterations));
    PetscCall(VecMax(solution, NULL, &peak));
    PetscCall(PetscPrintf(PETSC_COMM_WORLD, "result: peak %.6f after %d iterations\n", peak,
                          (int)iterations));
    return PetscFinalize();
}
