! Lets one source test each binding: it is compiled with -DMPIF_H, -DUSE_MPI or -DUSE_MPI_F08.
#if defined(USE_MPI_F08)
#define HANDLE(kind) type(kind)
#define VALUE_OF(handle) handle%MPI_VAL
#define STATUS(name) type(MPI_Status) :: name
#define STATUSES(name, n) type(MPI_Status) :: name(n)
#define FIELD(status, field) status%field
#define FIELD_AT(statuses, i, field) statuses(i)%field
#else
#define HANDLE(kind) integer
#define VALUE_OF(handle) handle
#define STATUS(name) integer :: name(MPI_STATUS_SIZE)
#define STATUSES(name, n) integer :: name(MPI_STATUS_SIZE, n)
#define FIELD(status, field) status(field)
#define FIELD_AT(statuses, i, field) statuses(field, i)
#endif
#define CHECK(condition) call check(condition, __LINE__)

module checking
#if defined(USE_MPI_F08)
  use mpi_f08
#elif defined(USE_MPI)
  use mpi
#endif
  implicit none
#if defined(MPIF_H)
  include 'mpif.h'
#endif
  integer :: rank, ranks, left, right, e
  integer, parameter :: aint = MPI_ADDRESS_KIND
contains
  subroutine begin_checks()
    integer :: provided
    call MPI_Init_thread(MPI_THREAD_FUNNELED, provided, e)
    CHECK(provided == MPI_THREAD_FUNNELED)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
    left = modulo(rank - 1, ranks)
    right = modulo(rank + 1, ranks)
  end subroutine

  subroutine check(condition, line)
    logical, intent(in) :: condition
    integer, intent(in) :: line
    if (condition) return
    print '(a, i0, a, i0)', 'rank ', rank, ' failed the check on line ', line
    error stop 1
  end subroutine

  integer function class_of(code)
    integer, intent(in) :: code
    integer :: ierror
    call MPI_Error_class(code, class_of, ierror)
  end function

  subroutine end_checks()
    character(len=MPI_MAX_LIBRARY_VERSION_STRING) :: version
    integer :: length
    call MPI_Get_library_version(version, length, e)
    call MPI_Finalize(e)
    if (rank == 0) print '(a, i0, 2a)', 'passed on ', ranks, ' ranks of ', version(:length)
  end subroutine
end module
