! profiler.c wraps C's names, and this file wraps some of Fortran's too. Each sees a call once.
#include "check.inc"
program profiled
  use checking
  implicit none
  interface
    integer function calls_seen_in_c() bind(C)
    end function
  end interface
  integer :: key, wrapped, values(4)
  integer(aint) :: value
  logical :: found
  HANDLE(MPI_Request) :: request
  common /seen/ wrapped
  wrapped = 0
  call begin_checks()
  CHECK(calls_seen_in_c() == 1)
  call MPI_Barrier(MPI_COMM_WORLD, e)
  CHECK(wrapped == 1 .and. calls_seen_in_c() == 1)
  ! The library asks for the communicator's size here, and makes a datatype for the section.
  call MPI_Alltoallw(rank, [1], [0], [MPI_INTEGER], values, [1], [0], [MPI_INTEGER], MPI_COMM_SELF, e)
  call MPI_Isend(values(::2), 2, MPI_INTEGER, MPI_PROC_NULL, 0, MPI_COMM_SELF, request, e)
  call MPI_Wait(request, MPI_STATUS_IGNORE, e)
  CHECK(calls_seen_in_c() == 2)
  call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, 0_aint, e)
  call MPI_Comm_set_attr(MPI_COMM_SELF, key, 9_aint, e)
  call MPI_Comm_get_attr(MPI_COMM_SELF, key, value, found, e)
  CHECK(value == 9 .and. calls_seen_in_c() == 3)
#if defined(USE_MPI_F08) && defined(STANDARD_ABI)
  call MPI_Ibcast(values(::2), 2, MPI_INTEGER, 0, MPI_COMM_SELF, request)
  call MPI_Wait(request, MPI_STATUS_IGNORE)
  CHECK(wrapped == 21)
#endif
  call end_checks()
end program

#if defined(USE_MPI_F08) && defined(STANDARD_ABI)
subroutine MPI_Ibcast_f08ts(buffer, count, datatype, root, comm, request, ierror) bind(C, name="MPI_Ibcast_f08ts")
  use mpi_f08, only: MPI_Comm, MPI_Datatype, MPI_Request, PMPI_Ibcast
  type(*), asynchronous, target :: buffer(..)
  integer, intent(in) :: count, root
  type(MPI_Datatype), intent(in) :: datatype
  type(MPI_Comm), intent(in) :: comm
  type(MPI_Request), intent(out) :: request
  integer, optional, intent(out) :: ierror
  integer :: wrapped
  common /seen/ wrapped
  wrapped = wrapped + 10 * size(buffer)
  call PMPI_Ibcast(buffer, count, datatype, root, comm, request, ierror)
end subroutine
#endif

#if defined(USE_MPI_F08)
subroutine MPI_Barrier_f08(comm, ierror)
  use mpi_f08, only: MPI_Comm, PMPI_Barrier
  type(MPI_Comm), intent(in) :: comm
  integer, optional, intent(out) :: ierror
#else
subroutine MPI_Barrier(comm, ierror)
  integer :: comm, ierror
#endif
  integer :: wrapped
  common /seen/ wrapped
  wrapped = wrapped + 1
  call PMPI_Barrier(comm, ierror)
end subroutine
