! What the Fortran bindings add to a call. The calls move nothing, so that this stands out.
!
!     mpifort -O2 benches/fortran.f90 -o fortran && ./fortran [CALLS]
module ways
  use, intrinsic :: iso_c_binding
  implicit none
  integer, asynchronous :: buffer(4) = 0
contains
  subroutine in_c(calls)
    use mpi, only: MPI_COMM_SELF, MPI_INTEGER, MPI_PROC_NULL
    integer, intent(in) :: calls
    integer(c_intptr_t), parameter :: comm = MPI_COMM_SELF, datatype = MPI_INTEGER, ignore = 0
    integer(c_intptr_t) :: request
    integer :: i, e
    interface
      integer(c_int) function isend(buf, count, datatype, dest, tag, comm, request) bind(C, name='MPI_Isend')
        import :: c_int, c_intptr_t
        integer(c_int) :: buf(*)
        integer(c_int), value :: count, dest, tag
        integer(c_intptr_t), value :: datatype, comm
        integer(c_intptr_t) :: request
      end function
      integer(c_int) function wait(request, status) bind(C, name='MPI_Wait')
        import :: c_int, c_intptr_t
        integer(c_intptr_t) :: request
        integer(c_intptr_t), value :: status
      end function
    end interface
    do i = 1, calls, 2
      e = isend(buffer, 4, datatype, MPI_PROC_NULL, 0, comm, request)
      e = wait(request, ignore)
    end do
  end subroutine

  subroutine in_mpi(calls)
    use mpi
    integer, intent(in) :: calls
    integer :: i, e, request
    do i = 1, calls, 2
      call MPI_Isend(buffer, 4, MPI_INTEGER, MPI_PROC_NULL, 0, MPI_COMM_SELF, request, e)
      call MPI_Wait(request, MPI_STATUS_IGNORE, e)
    end do
  end subroutine

  subroutine in_mpi_f08(calls)
    use mpi_f08
    integer, intent(in) :: calls
    type(MPI_Request) :: request
    integer :: i
    do i = 1, calls, 2
      call MPI_Isend(buffer, 4, MPI_INTEGER, MPI_PROC_NULL, 0, MPI_COMM_SELF, request)
      call MPI_Wait(request, MPI_STATUS_IGNORE)
    end do
  end subroutine
end module

program fortran
  use mpi_f08, only: MPI_Init, MPI_Finalize, MPI_Wtime
  use ways
  implicit none
  character(len=20) :: argument
  integer :: calls = 200000
  double precision :: from_c
  call get_command_argument(1, argument)
  if (argument /= '') read (argument, *) calls
  call MPI_Init()
  from_c = nanoseconds(in_c)
  print '(a, f6.1, a)', 'C            ', from_c, ' ns a call'
  print '(a, sp, f6.1)', 'use mpi      ', nanoseconds(in_mpi) - from_c
  print '(a, sp, f6.1)', 'use mpi_f08  ', nanoseconds(in_mpi_f08) - from_c
  call MPI_Finalize()
contains
  ! The best of several rounds.
  double precision function nanoseconds(way)
    procedure(in_c) :: way
    double precision :: start
    integer :: round
    nanoseconds = huge(start)
    do round = 1, 20
      start = MPI_Wtime()
      call way(calls)
      nanoseconds = min(nanoseconds, (MPI_Wtime() - start) * 1d9 / calls)
    end do
  end function
end program
