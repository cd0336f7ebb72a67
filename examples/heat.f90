! Heat spreads over a plate whose rows are shared out among the ranks. A row of a Fortran array has
! gaps in memory, and mpi_f08 sends it as it is.
!
!     mpifort -O2 heat.f90 -o heat && mpiexec -n 4 ./heat
program heat
  use mpi_f08
  implicit none
  integer, parameter :: n = 96, steps = 500
  double precision, parameter :: pi = acos(-1d0), rate = 0.2d0
  double precision, allocatable, asynchronous :: u(:, :)
  double precision :: decay, error
  type(MPI_Comm) :: line
  type(MPI_Request) :: requests(4)
  integer :: rank, ranks, above, below, first, last, step

  call MPI_Init()
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  if (ranks > n) error stop 'there are more ranks than rows'
  call MPI_Cart_create(MPI_COMM_WORLD, 1, [ranks], [.false.], .true., line)
  call MPI_Comm_rank(line, rank)
  call MPI_Cart_shift(line, 0, 1, above, below)

  ! This rank's rows, inside a border that is cold or holds the neighbours' rows.
  first = rank * n / ranks + 1
  last = (rank + 1) * n / ranks
  allocate (u(first - 1:last + 1, 0:n + 1), source=0d0)
  u(first:last, 1:n) = slowest_mode()

  do step = 1, steps
    call MPI_Irecv(u(first - 1, 1:n), n, MPI_DOUBLE_PRECISION, above, 0, line, requests(1))
    call MPI_Irecv(u(last + 1, 1:n), n, MPI_DOUBLE_PRECISION, below, 0, line, requests(2))
    call MPI_Isend(u(first, 1:n), n, MPI_DOUBLE_PRECISION, above, 0, line, requests(3))
    call MPI_Isend(u(last, 1:n), n, MPI_DOUBLE_PRECISION, below, 0, line, requests(4))
    call MPI_Waitall(4, requests, MPI_STATUSES_IGNORE)
    u(first:last, 1:n) = (1 - 4 * rate) * u(first:last, 1:n) &
      + rate * (u(first - 1:last - 1, 1:n) + u(first + 1:last + 1, 1:n)) &
      + rate * (u(first:last, 0:n - 1) + u(first:last, 2:n + 1))
  end do

  ! The mode keeps its shape and shrinks by a known factor in each step.
  decay = (1 - 4 * rate * (1 - cos(pi / (n + 1))))**steps
  error = maxval(abs(u(first:last, 1:n) - decay * slowest_mode()))
  call MPI_Allreduce(MPI_IN_PLACE, error, 1, MPI_DOUBLE_PRECISION, MPI_MAX, line)
  if (rank == 0) print '(i0, a, f6.4, a, es7.1)', ranks, ' ranks: the heat fell to ', decay, ', within ', error
  call MPI_Finalize()
  if (error > 1d-12) error stop 'the result is wrong'
contains
  function slowest_mode() result(mode)
    double precision :: mode(first:last, n)
    integer :: i, j
    do concurrent(i=first:last, j=1:n)
      mode(i, j) = sin(pi * i / (n + 1)) * sin(pi * j / (n + 1))
    end do
  end function
end program
