! Each way in which an argument differs between Fortran and C.
#include "check.inc"
program arguments
  use checking
  implicit none
  call begin_checks()
  call statuses_and_their_sentinels()
  call arrays_of_requests()
#if defined(STANDARD_ABI) && !defined(MPIF_H)
  call the_optimizer_expects_a_wait_to_write()
#endif
  call buffer_sentinels()
  call arrays_of_datatypes()
  call logicals_and_weights()
  call strings()
  call memory_and_files()
  call errors()
  call end_checks()
contains
  subroutine statuses_and_their_sentinels()
    STATUS(status)
    integer :: got(4), count
    call MPI_Sendrecv([rank, 7, 8], 3, MPI_INTEGER, right, 5, got, 4, MPI_INTEGER, MPI_ANY_SOURCE, &
      MPI_ANY_TAG, MPI_COMM_WORLD, status, e)
    call MPI_Get_count(status, MPI_INTEGER, count, e)
    CHECK(e == MPI_SUCCESS .and. count == 3 .and. all(got(:3) == [left, 7, 8]))
    CHECK(FIELD(status, MPI_SOURCE) == left .and. FIELD(status, MPI_TAG) == 5)
    call MPI_Barrier(MPI_COMM_WORLD, e)
    call MPI_Sendrecv_replace(got, 1, MPI_INTEGER, right, 6, left, 6, MPI_COMM_WORLD, MPI_STATUS_IGNORE, e)
    CHECK(FIELD(MPI_STATUS_IGNORE, MPI_TAG) == 0)
  end subroutine

  ! More than fit the room that the library keeps on its stack.
  subroutine arrays_of_requests()
    integer, parameter :: n = 100
    HANDLE(MPI_Request) :: requests(n)
    STATUSES(statuses, n)
    integer, asynchronous :: got(n)
    integer :: i, place, places(n), done
    logical :: flag
    do i = 1, n
      call MPI_Irecv(got(i), 1, MPI_INTEGER, 0, i, MPI_COMM_SELF, requests(i), e)
    end do
    call MPI_Testany(n, requests, place, flag, MPI_STATUS_IGNORE, e)
    CHECK(.not. flag .and. place == MPI_UNDEFINED)
    call MPI_Send(-1, 1, MPI_INTEGER, 0, 1, MPI_COMM_SELF, e)
    call MPI_Waitany(n, requests, place, MPI_STATUS_IGNORE, e)
    CHECK(place == 1 .and. requests(1) == MPI_REQUEST_NULL .and. requests(2) /= MPI_REQUEST_NULL)
    call MPI_Send(-n, 1, MPI_INTEGER, 0, n, MPI_COMM_SELF, e)
    call MPI_Waitsome(n, requests, done, places, MPI_STATUSES_IGNORE, e)
    CHECK(done == 1 .and. places(1) == n .and. FIELD_AT(MPI_STATUSES_IGNORE, 1, MPI_TAG) == 0)
    do i = 2, n - 1
      call MPI_Send(-i, 1, MPI_INTEGER, 0, i, MPI_COMM_SELF, e)
    end do
    call MPI_Waitall(n, requests, statuses, e)
    call MPI_F_sync_reg(got)
    do i = 2, n - 1
      CHECK(got(i) == -i .and. FIELD_AT(statuses, i, MPI_TAG) == i .and. requests(i) == MPI_REQUEST_NULL)
    end do
    call MPI_Testsome(n, requests, done, places, statuses, e)
    CHECK(done == MPI_UNDEFINED)
  end subroutine

  ! Many programs leave out ASYNCHRONOUS.
  subroutine the_optimizer_expects_a_wait_to_write()
    HANDLE(MPI_Request) :: request
    integer :: got, before
    got = 0
    call MPI_Irecv(got, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request, e)
    before = got
    call MPI_Send(-4321, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, e)
    call MPI_Wait(request, MPI_STATUS_IGNORE, e)
    CHECK(got /= before)
  end subroutine

  subroutine buffer_sentinels()
    integer, volatile :: total
    double precision, volatile :: fraction
    integer(aint) :: addresses(2)
    HANDLE(MPI_Datatype) :: pair
#if !defined(STANDARD_ABI) && !defined(USE_MPI_F08)
    ! MPICH 4.0 does not declare them.
    integer(aint), external :: MPI_Aint_add, MPI_Aint_diff
#endif
    total = rank
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, e)
    CHECK(total == ranks * (ranks - 1) / 2)
    call MPI_Get_address(total, addresses(1), e)
    call MPI_Get_address(fraction, addresses(2), e)
    CHECK(MPI_Aint_add(addresses(1), MPI_Aint_diff(addresses(2), addresses(1))) == addresses(2))
    call MPI_Type_create_struct(2, [1, 1], addresses, [MPI_INTEGER, MPI_DOUBLE_PRECISION], pair, e)
    call MPI_Type_commit(pair, e)
    total = 40 + rank
    fraction = 0.5d0 + rank
    call MPI_Bcast(MPI_BOTTOM, 1, pair, 1, MPI_COMM_WORLD, e)
    CHECK(total == 41 .and. fraction == 1.5d0)
    call MPI_Type_free(pair, e)
    CHECK(pair == MPI_DATATYPE_NULL)
  end subroutine

  subroutine arrays_of_datatypes()
    HANDLE(MPI_Datatype) :: types(ranks), found(2), pair
    HANDLE(MPI_Comm) :: ring
    integer :: ones(ranks), bytes(ranks), values(ranks), got(2), integers(3), i
    integer(aint) :: addresses(2)
    types = MPI_INTEGER
    ones = 1
    bytes = [(4 * i, i = 0, ranks - 1)]
    values = 10 * rank + bytes / 4
    call MPI_Alltoallw(MPI_IN_PLACE, ones, ones, [MPI_DATATYPE_NULL], values, ones, bytes, types, MPI_COMM_WORLD, e)
    CHECK(all(values == 10 * (bytes / 4) + rank))

    call MPI_Cart_create(MPI_COMM_WORLD, 1, [ranks], [.true.], .false., ring, e)
    addresses = [0, 4]
    call MPI_Neighbor_alltoallw([rank, rank], ones, addresses, types, got, ones, addresses, types, ring, e)
    CHECK(all(got == [left, right]))
    call MPI_Comm_free(ring, e)

    call MPI_Type_create_struct(2, ones, addresses, [MPI_REAL, MPI_LOGICAL], pair, e)
    call MPI_Type_get_contents(pair, 3, 2, 2, integers, addresses, found, e)
    CHECK(found(1) == MPI_REAL .and. found(2) == MPI_LOGICAL)
  end subroutine

  subroutine logicals_and_weights()
    HANDLE(MPI_Comm) :: comm
    integer :: sizes(2), coordinates(2), sources, destinations
    logical :: periodic(2), weighted
    call MPI_Cart_create(MPI_COMM_WORLD, 2, [1, ranks], [.false., .true.], .false., comm, e)
    call MPI_Cart_get(comm, 2, sizes, periodic, coordinates, e)
    CHECK(all(periodic .eqv. [.false., .true.]) .and. coordinates(2) == rank)
    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [left], MPI_UNWEIGHTED, 1, [right], MPI_UNWEIGHTED, &
      MPI_INFO_NULL, .false., comm, e)
    call MPI_Dist_graph_neighbors_count(comm, sources, destinations, weighted, e)
    CHECK(sources == 1 .and. .not. weighted)
    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 0, sizes, MPI_WEIGHTS_EMPTY, 0, sizes, MPI_WEIGHTS_EMPTY, &
      MPI_INFO_NULL, .false., comm, e)
    call MPI_Dist_graph_neighbors_count(comm, sources, destinations, weighted, e)
    CHECK(sources == 0 .and. weighted)
  end subroutine

  subroutine strings()
    HANDLE(MPI_Info) :: info
    character(len=MPI_MAX_OBJECT_NAME) :: name
    character(len=8) :: short(2)
    integer :: length
    logical :: found
    call MPI_Comm_set_name(MPI_COMM_SELF, ' a name  ', e)
    name = repeat('x', len(name))
    call MPI_Comm_get_name(MPI_COMM_SELF, name, length, e)
    CHECK(name == ' a name' .and. length == 7)

    call MPI_Info_create(info, e)
    call MPI_Info_set(info, '  key ', ' twelve bytes ', e)
    short = 'as it is'
    length = 8
    call MPI_Info_get_string(info, 'other', length, short(1), found, e)
    CHECK(.not. found .and. length == 8 .and. short(1) == 'as it is')
    call MPI_Info_get_string(info, 'key', length, short(1), found, e)
    CHECK(found .and. length == 12 .and. short(1) == 'twelve b' .and. short(2) == 'as it is')
    length = 0
    call MPI_Info_get_string(info, 'key', length, short(2), found, e)
    CHECK(length == 12 .and. short(2) == 'as it is')
    call MPI_Info_get_nthkey(info, 0, short(1), e)
    CHECK(short(1) == 'key')
  end subroutine

  subroutine memory_and_files()
    use, intrinsic :: iso_c_binding
    type(c_ptr) :: address
    integer, target :: attached(1000)
    integer, pointer :: memory(:)
    integer :: bytes, got
    integer(MPI_OFFSET_KIND) :: offset, size
    HANDLE(MPI_File) :: file
    call MPI_Buffer_attach(attached, 4000, e)
#if defined(USE_MPI_F08)
    call MPI_Buffer_detach(address, bytes)
    call MPI_Get_address(attached, offset)
    CHECK(transfer(address, offset) == offset)
#else
    attached = 3
    call MPI_Buffer_detach(attached, bytes, e)
    CHECK(all(attached == 3))
#endif
    CHECK(bytes == 4000)
#if defined(STANDARD_ABI)
    call MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0, e)
    call MPI_Bsend(attached, 1000, MPI_INTEGER, 0, 0, MPI_COMM_SELF, e)
    call MPI_Recv(attached, 1000, MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE, e)
#endif
#if defined(STANDARD_ABI) && !defined(MPIF_H)
    call MPI_Sizeof([(1d0, 0d0)], bytes, e)
    CHECK(bytes == 16)
#elif !defined(MPIF_H)
    call MPI_Sizeof([1d0], bytes, e)
    CHECK(bytes == 8)
#endif
    call MPI_Alloc_mem(40_aint, MPI_INFO_NULL, address, e)
    call c_f_pointer(address, memory, [10])
    memory = rank

    call MPI_File_open(MPI_COMM_WORLD, 'scratch  ', MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, &
      MPI_INFO_NULL, file, e)
    offset = 2_MPI_OFFSET_KIND**32 + 4 * rank
    call MPI_File_write_at_all(file, offset, memory, 1, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    call MPI_File_read_at_all(file, offset, got, 1, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    call MPI_File_get_size(file, size, e)
    CHECK(got == rank .and. size > offset)
    call MPI_File_close(file, e)
    CHECK(file == MPI_FILE_NULL)
    call MPI_Free_mem(memory, e)
  end subroutine

  subroutine errors()
    character(len=MPI_MAX_ERROR_STRING) :: message
    integer :: code, length
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN, e)
    call MPI_Send(rank, 1, MPI_INTEGER, 99, 0, MPI_COMM_WORLD, code)
    call MPI_Error_string(code, message, length, e)
    CHECK(class_of(code) == MPI_ERR_RANK .and. index(message, 'dest = 99') > 0 .and. length == len_trim(message))
    CHECK(MPI_Wtime() > 0 .and. MPI_Wtick() > 0 .and. MPI_Wtick() < 1)
  end subroutine
end program
