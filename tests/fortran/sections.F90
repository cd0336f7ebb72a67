! Array sections in mpi_f08, compared with what Fortran's own assignments make of them.
#include "check.inc"
program sections
  use checking
  implicit none
  type :: cell
    integer :: id
  end type
  type, extends(cell) :: weighted
    integer :: weight
  end type
  integer, parameter :: n = 6
  integer, target, asynchronous :: field(n, n, n), other(n, n, n)
  integer :: expected(n, n, n), seed = 12345, round
  call begin_checks()
  CHECK(MPI_SUBARRAYS_SUPPORTED)
  do round = 1, 300
    call random_section(modulo(round, 5))
  end do
  call reductions()
  call elements_that_span_gaps()
  call elements_beyond_the_count()
#if defined(STANDARD_ABI)
  ! With MPICH's modules the compiler passes these as temporaries.
  call parts_of_elements()
  call whole_arrays(field, other(:, 1, 1))
  call unlimited_polymorphism(seed, other(:, 1, 1))
#endif
  call polymorphism()
  call refusals()
  call counts_beyond_the_section()
  call groups_of_different_sizes()
  call large_counts()
  call end_checks()
contains
  ! The same on every rank.
  integer function random(limit)
    integer, intent(in) :: limit
    seed = modulo(seed * 75 + 74, 65537)
    random = 1 + modulo(seed, limit)
  end function

  function pattern(owner)
    integer, intent(in) :: owner
    integer :: pattern(n, n, n), i
    pattern = reshape([(1000 * owner + i, i = 1, n**3)], shape(pattern))
  end function

  ! Moves the first elements of a section to the same section on the right, by the way named.
  subroutine random_section(way)
    integer, intent(in) :: way
    integer :: a(3), b(3), s(3), i, count, theirs(n, n, n)
    integer, allocatable :: sent(:), kept(:)
    integer, pointer, asynchronous :: from(:, :, :), to(:, :, :)
    type(MPI_Request) :: requests(2)
    type(MPI_Win) :: window
    do i = 1, 3
      a(i) = random(n)
      b(i) = random(n)
      s(i) = sign(random(2), b(i) - a(i))
    end do
    field = pattern(rank)
    other = -1
    from => field(a(1):b(1):s(1), a(2):b(2):s(2), a(3):b(3):s(3))
    to => other(a(1):b(1):s(1), a(2):b(2):s(2), a(3):b(3):s(3))
    count = random(size(from) + 1) - 1
    theirs = pattern(left)
    sent = pack(theirs(a(1):b(1):s(1), a(2):b(2):s(2), a(3):b(3):s(3)), .true.)
    kept = [sent(:count), (-1, i = count + 1, size(sent))]
    expected = -1
    expected(a(1):b(1):s(1), a(2):b(2):s(2), a(3):b(3):s(3)) = reshape(kept, shape(to))
    select case (way)
    case (0)
      call MPI_Sendrecv(from, count, MPI_INTEGER, right, 0, to, count, MPI_INTEGER, left, 0, MPI_COMM_WORLD, &
        MPI_STATUS_IGNORE)
    case (1)
      call MPI_Irecv(to, count, MPI_INTEGER, left, 0, MPI_COMM_WORLD, requests(1))
      call MPI_Send(from, count, MPI_INTEGER, right, 0, MPI_COMM_WORLD)
      call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
    case (2)
      call MPI_Isend(from, 4 * count, MPI_BYTE, right, 0, MPI_COMM_WORLD, requests(1))
      call MPI_Recv(to, 4 * count, MPI_BYTE, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
      call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
    case (3)
      call MPI_Recv_init(to, count, MPI_INTEGER, left, 0, MPI_COMM_WORLD, requests(1))
      call MPI_Send_init(from, count, MPI_INTEGER, right, 0, MPI_COMM_WORLD, requests(2))
      call MPI_Startall(2, requests)
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
      call MPI_Request_free(requests(1))
      call MPI_Request_free(requests(2))
    case (4)
      kept = pack(from, .true.)
      call MPI_Win_create(kept, 4_aint * size(kept), 4, MPI_INFO_NULL, MPI_COMM_WORLD, window)
      call MPI_Win_fence(0, window)
      call MPI_Get(to, count, MPI_INTEGER, left, 0_aint, count, MPI_INTEGER, window)
      call MPI_Win_fence(0, window)
      call MPI_Win_free(window)
    end select
    CHECK(all(other == expected))
  end subroutine

  ! One datatype serves two sections of different shapes.
  subroutine reductions()
    type(MPI_Request) :: request
    logical :: done
    integer :: start
    field = 1
    other = 0
    call MPI_Allreduce(field(1, :, 1), other(2, 3, :), n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    CHECK(all(other(2, 3, :) == ranks) .and. sum(other) == n * ranks)
    call MPI_Iallreduce(MPI_IN_PLACE, other(2, 3, :), n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, request)
    done = .false.
    do while (.not. done)
      call MPI_Test(request, done, MPI_STATUS_IGNORE)
    end do
    CHECK(all(other(2, 3, :) == ranks**2) .and. sum(other) == n * ranks**2)

    call MPI_Allgather_init(field(1, ::5, 1), 2, MPI_INTEGER, other(1, 1, :), 2, MPI_INTEGER, MPI_COMM_WORLD, &
      MPI_INFO_NULL, request)
    do start = 1, 3
      field = start * 10 + rank
      call MPI_Start(request)
      call MPI_Wait(request, MPI_STATUS_IGNORE)
      CHECK(all(other(1, 1, :) == start * 10 + [0, 0, 1, 1, 2, 2]))
    end do
    other = 0
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call MPI_Request_free(request)
    CHECK(all(other == 0))
  end subroutine

  subroutine elements_that_span_gaps()
    type(MPI_Datatype) :: alternate
    type(MPI_Request) :: requests(2)
    call MPI_Type_vector(3, 1, 2, MPI_INTEGER, alternate)
    call MPI_Type_commit(alternate)
    field = pattern(rank)
    other = 0
    call MPI_Irecv(other(1, :, 1), 1, alternate, left, 0, MPI_COMM_WORLD, requests(1))
    call MPI_Isend(field(1, 1, :), 1, alternate, right, 0, MPI_COMM_WORLD, requests(2))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    CHECK(all(other(1, :, 1) == [1, 0, 73, 0, 145, 0] + 1000 * left * [1, 0, 1, 0, 1, 0]))
  end subroutine

  ! What a call does not receive into may change while the call has a copy of it.
  subroutine elements_beyond_the_count()
    integer, asynchronous :: line(12), pair(2)
    type(MPI_Request) :: requests(2)
    integer :: start
    pair = [1, -2]
    line = 0
    call MPI_Irecv(line(5::2), 2, MPI_INTEGER, left, 1, MPI_COMM_WORLD, requests(1))
    ! The left rank answers only once this one is in the call that has the copy.
    if (rank == 0) call MPI_Sendrecv(pair, 0, MPI_INTEGER, left, 0, line(1::2), 2, MPI_INTEGER, left, 2, &
      MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    if (right == 0) call MPI_Recv(pair, 0, MPI_INTEGER, right, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    call MPI_Send(pair, 2, MPI_INTEGER, right, 1, MPI_COMM_WORLD)
    if (right == 0) call MPI_Send(3 * pair, 2, MPI_INTEGER, right, 2, MPI_COMM_WORLD)
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
    CHECK(all(line(1:7:2) == [merge(3 * pair, 0, rank == 0), pair]))

    line = 0
    call MPI_Iallreduce(pair, line(1::2), 2, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, requests(2))
    call MPI_Iallreduce(pair, line(5::2), 2, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD, requests(1))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    CHECK(all(line(1::2) == [ranks * pair, pair, 0, 0]) .and. all(line(2::2) == 0))

    call MPI_Allreduce_init(pair, line(1::2), 2, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, requests(1))
    do start = 1, 3
      ! The last result is what the array held when the request was made.
      pair = [1, -2] * (4 - start)
      line = -start
      call MPI_Start(requests(1))
      line(9) = 77 + start
      call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
      CHECK(all(line(1::2) == [ranks * pair, -start, -start, 77 + start, -start]))
    end do
    call MPI_Request_free(requests(1))
  end subroutine

#if defined(STANDARD_ABI)
  subroutine parts_of_elements()
    type :: particle
      integer :: id
      double precision :: mass
      integer :: cell(2)
    end type
    integer, parameter :: steps(4) = [1, 2, 3, 4]
    type(particle), target, asynchronous :: mine(4), theirs(4)
    integer, pointer, asynchronous :: ids(:)
    character(len=4), asynchronous :: words(3), letters(3)
    integer, asynchronous :: exposed(4)
    type(MPI_Request) :: requests(2)
    type(MPI_Win) :: window
    mine = particle(0, 0.5d0, -1)
    theirs = particle(0, 7d0, -2)
    mine%id = 10 * rank + steps
    call MPI_Irecv(theirs%id, 4, MPI_INTEGER, left, 0, MPI_COMM_WORLD, requests(1))
    call MPI_Isend(mine%id, 4, MPI_INTEGER, right, 0, MPI_COMM_WORLD, requests(2))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    CHECK(all(theirs%id == 10 * left + steps) .and. all(theirs%mass == 7))

    ids => theirs(4:1:-1)%id
    call MPI_Recv_init(ids, 3_MPI_COUNT_KIND, MPI_INTEGER, left, 0, MPI_COMM_WORLD, requests(1))
    call MPI_Start(requests(1))
    call MPI_Send(-steps, 3, MPI_INTEGER, right, 0, MPI_COMM_WORLD)
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
    call MPI_Request_free(requests(1))
    CHECK(all(theirs%id == [10 * left + 1, -3, -2, -1]))

    call MPI_Iallreduce(mine%mass, theirs%mass, 3, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, requests(1))
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
    CHECK(all(theirs(:3)%mass == 0.5d0 * ranks) .and. theirs(4)%mass == 7)

    exposed = rank + steps
    call MPI_Win_create(exposed, 16_aint, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window)
    call MPI_Win_fence(0, window)
    call MPI_Get(theirs%cell(2), 4, MPI_INTEGER, left, 0_aint, 4, MPI_INTEGER, window)
    call MPI_Win_fence(0, window)
    call MPI_Win_free(window)
    CHECK(all(theirs%cell(2) == left + steps) .and. all(theirs%cell(1) == -2))

    words = '....'
    letters = ['abcd', 'efgh', 'ijkl']
    call MPI_Irecv(words(:)(2:3), 6, MPI_CHARACTER, left, 0, MPI_COMM_WORLD, requests(1))
    call MPI_Isend(letters(:)(3:4), 6, MPI_CHARACTER, right, 0, MPI_COMM_WORLD, requests(2))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    CHECK(all(words == ['.cd.', '.gh.', '.kl.']))
  end subroutine

  subroutine whole_arrays(assumed_size, assumed_type)
    integer, asynchronous :: assumed_size(2, *)
    type(*), asynchronous :: assumed_type(..)
    type(MPI_Request) :: requests(2)
    assumed_size(:, :3) = reshape([1, 2, 3, 4, 5, 6] + rank, [2, 3])
    call MPI_Irecv(assumed_type, 6, MPI_INTEGER, left, 0, MPI_COMM_WORLD, requests(1))
    call MPI_Isend(assumed_size, 6, MPI_INTEGER, right, 0, MPI_COMM_WORLD, requests(2))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    CHECK(all(other(:, 1, 1) == [1, 2, 3, 4, 5, 6] + left))
  end subroutine

  subroutine unlimited_polymorphism(scalar, array)
    class(*), asynchronous :: scalar, array(:)
    type(MPI_Request) :: request
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN)
    call MPI_Irecv(scalar, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request, e)
    CHECK(class_of(e) == MPI_ERR_BUFFER)
    call MPI_Ibcast(array, n, MPI_INTEGER, 0, MPI_COMM_SELF, request, e)
    CHECK(class_of(e) == MPI_ERR_BUFFER)
  end subroutine
#endif

  ! gfortran describes these to a procedure that is not BIND(C), which can pass them on.
  subroutine polymorphism()
    class(cell), allocatable, target, asynchronous :: one, many(:)
    type(MPI_Request) :: requests(2)
    allocate (one, source=weighted(0, 0))
    allocate (many(3), source=weighted(-1, -1))
    call start_receive(one, 2, requests(1))
    call start_receive(many(::2), 2, requests(2))
    call MPI_Send([rank, 5], 2, MPI_INTEGER, right, 0, MPI_COMM_WORLD)
    call MPI_Send([1, 3], 2, MPI_INTEGER, right, 0, MPI_COMM_WORLD)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    CHECK(one%id == left .and. weight_of(one) == 5)
    CHECK(many(1)%id == 1 .and. many(2)%id == -1 .and. many(3)%id == 3)
    ! It gives the elements of an array their declared type, so what an extension adds is a gap.
    CHECK(weight_of(many(1)) == -1 .and. weight_of(many(3)) == -1)
  end subroutine

  integer function weight_of(item)
    class(cell), intent(in) :: item
    weight_of = 0
    select type (item)
    type is (weighted)
      weight_of = item%weight
    end select
  end function

  subroutine start_receive(buffer, count, request)
    type(*), asynchronous, target :: buffer(..)
    integer, intent(in) :: count
    type(MPI_Request), intent(out) :: request
    call MPI_Irecv(buffer, count, MPI_INTEGER, left, 0, MPI_COMM_WORLD, request)
  end subroutine

  subroutine refusals()
    character(len=MPI_MAX_ERROR_STRING) :: message
    type(MPI_Win) :: window
    integer :: length
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN)
    call MPI_Win_create(field(1, :, 1), 24_aint, 4, MPI_INFO_NULL, MPI_COMM_SELF, window, e)
    call MPI_Error_string(e, message, length)
    CHECK(class_of(e) == MPI_ERR_BUFFER .and. index(message, 'base is an array section with gaps') > 0)
    call MPI_Win_create(other(:, :, 1), 4_aint * n * n, 4, MPI_INFO_NULL, MPI_COMM_SELF, window)
    call MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN)
    call MPI_Win_fence(0, window)
    call MPI_Put(field(1, :, 1), n + 1, MPI_INTEGER, 0, 0_aint, n + 1, MPI_INTEGER, window, e)
    CHECK(class_of(e) == MPI_ERR_BUFFER)
    call MPI_Win_fence(0, window)
    call MPI_Win_free(window)
  end subroutine

  ! Every rank makes the same mistake, so none waits for another.
  subroutine counts_beyond_the_section()
    type(MPI_Comm) :: comm
    type(MPI_Request) :: request
    type(MPI_Datatype) :: backwards, unused
    integer :: ranks, whole(4 * n)
    call MPI_Comm_dup(MPI_COMM_WORLD, comm)
    call MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN)
    call MPI_Comm_size(comm, ranks)
    call MPI_Type_create_resized(MPI_INTEGER, 0_aint, -4_aint, backwards)
    call MPI_Type_commit(backwards)
    field = rank
    whole = rank
    call MPI_Recv(field(1, :, 1), n + 1, MPI_INTEGER, left, 0, comm, MPI_STATUS_IGNORE, e)
    CHECK(class_of(e) == MPI_ERR_BUFFER)
    call MPI_Send(field(1, :, 1), 2, backwards, right, 0, comm, e)
    CHECK(class_of(e) == MPI_ERR_BUFFER)
    call MPI_Irecv(field(1, :, 1), n + 1, MPI_INTEGER, left, 0, comm, request, e)
    CHECK(class_of(e) == MPI_ERR_BUFFER)
    call MPI_Ibcast(field(1, :, 1), n + 1, MPI_INTEGER, 0, comm, request, e)
    CHECK(class_of(e) == MPI_ERR_BUFFER)
    call MPI_Allreduce(whole, field(1, :, 1), n + 1, MPI_INTEGER, MPI_SUM, comm, e)
    CHECK(class_of(e) == MPI_ERR_BUFFER)
    call MPI_Allgather(whole, 1, MPI_INTEGER, field(1, :ranks - 1, 1), 1, MPI_INTEGER, comm, e)
    CHECK(class_of(e) == MPI_ERR_BUFFER)
    call MPI_Reduce_scatter_block(MPI_IN_PLACE, field(1, :2, 1), 2, MPI_INTEGER, MPI_SUM, comm, e)
    CHECK(class_of(e) == MPI_ERR_BUFFER)
    ! A bad datatype goes to the communicator's handler, and to no other.
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL)
    call MPI_Bcast(field(1, :, 1), n, MPI_DATATYPE_NULL, 0, comm, e)
    CHECK(class_of(e) == MPI_ERR_TYPE)
    call MPI_Isend(field(1, :, 1), n, MPI_DATATYPE_NULL, right, 0, comm, request, e)
    CHECK(class_of(e) == MPI_ERR_TYPE)
    CHECK(all(field == rank))
    ! Only the root's receive arguments count.
    unused = MPI_DATATYPE_NULL
    if (rank == 0) unused = MPI_INTEGER
    call MPI_Gather(rank, 1, MPI_INTEGER, field(1, :ranks, 1), merge(1, 99, rank == 0), unused, 0, comm)
    CHECK(sum(field - rank) == merge(ranks * (ranks - 1) / 2, 0, rank == 0))
    call MPI_Type_free(backwards)
    call MPI_Comm_free(comm)
  end subroutine

  ! Rank 0 faces the two others. A vector has a block for each rank of the local group.
  subroutine groups_of_different_sizes()
    type(MPI_Comm) :: half, bridge
    integer :: got(2)
    call MPI_Comm_split(MPI_COMM_WORLD, min(rank, 1), 0, half)
    call MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, merge(1, 0, rank == 0), 0, bridge)
    field(1, :2, 1) = [10, 20] + rank
    got = 0
    call MPI_Reduce_scatter_block(field(1, :2, 1), got, merge(2, 1, rank == 0), MPI_INTEGER, MPI_SUM, bridge)
    CHECK(all(got == merge([23, 43], [10 * rank, 0], rank == 0)))
    call MPI_Comm_free(bridge)
    call MPI_Comm_free(half)
  end subroutine

  subroutine large_counts()
    integer(MPI_COUNT_KIND), parameter :: many = 2_MPI_COUNT_KIND**33, few = n
    integer(MPI_COUNT_KIND) :: bytes
    type(MPI_Datatype) :: long
    call MPI_Type_contiguous(many, MPI_INTEGER, long)
    call MPI_Type_size(long, bytes)
    CHECK(bytes == 4 * many)
    field = rank
    call MPI_Bcast(field(3, :, 2), few, MPI_INTEGER, 2, MPI_COMM_WORLD)
    CHECK(sum(field - rank) == n * (2 - rank))
  end subroutine
end program
