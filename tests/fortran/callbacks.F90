! Callbacks written in Fortran, and attributes that cross between it and C (MPI 5.0, 19.3.7).
#include "check.inc"
module subroutines
  use, intrinsic :: iso_c_binding
  use checking
  implicit none
  integer(aint), parameter :: big = 2_aint**40
  integer(aint) :: deleted = 0
  integer :: handled = 0
  interface
    ! In other_language.c.
    integer(c_intptr_t) function integer_seen_by_c(comm, key) bind(C)
      import
      integer(c_int), value :: comm, key
    end function
    subroutine set_in_c(comm, key, address) bind(C)
      import
      integer(c_int), value :: comm, key
      integer(c_intptr_t), value :: address
    end subroutine
    integer(c_int) function key_made_in_c() bind(C)
      import
    end function
    integer(c_int) function ignored_status_number(status) bind(C)
      import
!GCC$ ATTRIBUTES NO_ARG_CHECK :: status
      type(*) :: status(*)
    end function
  end interface
contains
  subroutine add_state(comm, key, state, old, new, flag, ierror)
    HANDLE(MPI_Comm) :: comm
    integer :: key, ierror
    integer(aint) :: state, old, new
    logical :: flag
    new = old + state
    flag = comm /= MPI_COMM_NULL
    ierror = MPI_SUCCESS
  end subroutine

  subroutine note_deletion(comm, key, value, state, ierror)
    HANDLE(MPI_Comm) :: comm
    integer :: key, ierror
    integer(aint) :: value, state
    deleted = value
    ierror = MPI_SUCCESS
  end subroutine

  subroutine note_error(comm, code)
    HANDLE(MPI_Comm) :: comm
    integer :: code
    if (comm == MPI_COMM_SELF) handled = code
  end subroutine

#if defined(USE_MPI_F08)
  subroutine keep_digits(from, to, length, datatype)
    type(c_ptr), value :: from, to
    integer, pointer :: a(:), b(:)
#else
  subroutine keep_digits(a, b, length, datatype)
    integer :: a(*), b(*)
#endif
    integer :: length
    HANDLE(MPI_Datatype) :: datatype
#if defined(USE_MPI_F08)
    call c_f_pointer(from, a, [length])
    call c_f_pointer(to, b, [length])
#endif
    CHECK(datatype == MPI_INTEGER)
    b(:length) = 10 * a(:length) + b(:length)
  end subroutine

  subroutine query(state, status, ierror)
    integer(aint) :: state
    STATUS(status)
    integer :: ierror
    FIELD(status, MPI_TAG) = int(state)
    ierror = MPI_SUCCESS
  end subroutine

  subroutine release(state, ierror)
    integer(aint) :: state
    integer :: ierror
    deleted = state
    state = state + 1
    ierror = MPI_SUCCESS
  end subroutine

  subroutine cancel(state, complete, ierror)
    integer(aint) :: state
    logical :: complete
    integer :: ierror
    handled = merge(1, 2, complete)
    ierror = MPI_SUCCESS
  end subroutine

  subroutine file_extent(datatype, extent, state, ierror)
    HANDLE(MPI_Datatype) :: datatype
    integer(aint) :: extent, state
    integer :: ierror
    extent = 4
    ierror = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER .or. datatype == MPI_BYTE)
  end subroutine

  subroutine write_shifted(user, datatype, count, file, position, state, ierror)
    type(c_ptr), value :: user, file
    HANDLE(MPI_Datatype) :: datatype
    integer :: count, ierror
    integer(MPI_OFFSET_KIND) :: position
    integer(aint) :: state
    integer, pointer :: from(:), to(:)
    call c_f_pointer(user, from, [position + count])
    call c_f_pointer(file, to, [count])
    to = from(position + 1:) + int(state)
    ierror = MPI_SUCCESS
  end subroutine
end module

program callbacks
  use subroutines
  implicit none
  call begin_checks()
  call attributes()
  call predefined_attributes()
#if !defined(USE_MPI_F08)
  call attributes_of_mpi_1()
#endif
  call ignored_statuses()
  call operations_and_handlers()
  call generalized_requests()
  call data_representations()
  call end_checks()
contains
  integer(aint) function attribute(comm, key)
    HANDLE(MPI_Comm) :: comm
    integer :: key
    logical :: found
    call MPI_Comm_get_attr(comm, key, attribute, found, e)
    if (.not. found) attribute = -999
  end function

  subroutine attributes()
    HANDLE(MPI_Comm) :: first, second
    integer :: added, kept, dropped, from_c
    call MPI_Comm_create_keyval(add_state, note_deletion, added, big, e)
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, kept, 0_aint, e)
    call MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, dropped, 0_aint, e)
    from_c = key_made_in_c()
    call MPI_Comm_dup(MPI_COMM_SELF, first, e)
    call MPI_Comm_set_attr(first, added, 5_aint, e)
    call MPI_Comm_set_attr(first, dropped, 6_aint, e)
    call MPI_Comm_set_attr(first, from_c, -big, e)
    call set_in_c(VALUE_OF(first), kept, big + 8)
    call MPI_Comm_dup(first, second, e)
    call MPI_Comm_free(first, e)
    CHECK(deleted == 5)
    CHECK(attribute(second, added) == big + 5)
    CHECK(attribute(second, dropped) == -999)
    CHECK(attribute(second, kept) == big + 8)
    CHECK(attribute(second, from_c) == -big)
    CHECK(integer_seen_by_c(VALUE_OF(second), added) == big + 5)
    CHECK(integer_seen_by_c(VALUE_OF(second), from_c) == -big)
  end subroutine

  subroutine predefined_attributes()
    HANDLE(MPI_Win) :: window
    integer, asynchronous :: memory(10)
    integer(aint) :: value, address
    logical :: found
    CHECK(attribute(MPI_COMM_WORLD, MPI_TAG_UB) == huge(0))
    CHECK(attribute(MPI_COMM_WORLD, MPI_IO) == MPI_ANY_SOURCE)
    call MPI_Win_create(memory, 40_aint, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window, e)
    call MPI_Get_address(memory, address, e)
    call MPI_Win_get_attr(window, MPI_WIN_BASE, value, found, e)
    CHECK(found .and. value == address)
    call MPI_Win_get_attr(window, MPI_WIN_SIZE, value, found, e)
    CHECK(value == 40)
    call MPI_Win_get_attr(window, MPI_WIN_DISP_UNIT, value, found, e)
    CHECK(value == 4)
    call MPI_Win_free(window, e)
  end subroutine

#if !defined(USE_MPI_F08)
  subroutine attributes_of_mpi_1()
    integer :: key, copy, values(2)
    logical :: found
    call MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, key, 0, e)
    call MPI_Attr_put(MPI_COMM_SELF, key, -7, e)
    call MPI_Comm_dup(MPI_COMM_SELF, copy, e)
    CHECK(attribute(copy, key) == -7)
    call MPI_Comm_set_attr(copy, key, big + 3, e)
    values = 1
    call MPI_Attr_get(copy, key, values(1), found, e)
    CHECK(found .and. all(values == [3, 1]))
  end subroutine
#endif

  ! C tells them by their addresses (MPI 5.0, 19.3.5).
  subroutine ignored_statuses()
    STATUS(status)
#if defined(USE_MPI_F08)
    integer, parameter :: first = 3
#else
    integer, parameter :: first = 1
#endif
    CHECK(ignored_status_number(MPI_STATUS_IGNORE) == first)
    CHECK(ignored_status_number(MPI_STATUSES_IGNORE) == first + 1)
    CHECK(ignored_status_number(status) == 0)
  end subroutine

  subroutine operations_and_handlers()
    HANDLE(MPI_Op) :: op
    HANDLE(MPI_Errhandler) :: handler
    integer :: digits(2)
    logical :: commutes
    call MPI_Op_create(keep_digits, .false., op, e)
    call MPI_Op_commutative(op, commutes, e)
    digits = [3, 4]
    call MPI_Reduce_local([1, 2], digits, 2, MPI_INTEGER, op, e)
    CHECK(all(digits == [13, 24]) .and. .not. commutes)
    call MPI_Comm_create_errhandler(note_error, handler, e)
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, handler, e)
    call MPI_Send(digits, -1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, e)
    CHECK(handled == e .and. class_of(e) == MPI_ERR_COUNT)
  end subroutine

  subroutine generalized_requests()
    HANDLE(MPI_Request) :: request
    STATUS(status)
    integer(aint) :: state
    state = 77
    call MPI_Grequest_start(query, release, cancel, state, request, e)
    call MPI_Cancel(request, e)
    CHECK(handled == 2)
    call MPI_Grequest_complete(request, e)
    call MPI_Wait(request, status, e)
    CHECK(FIELD(status, MPI_TAG) == 77 .and. deleted == 77 .and. state == 78)
  end subroutine

  subroutine data_representations()
    HANDLE(MPI_File) :: file
    integer(MPI_OFFSET_KIND), parameter :: start = 0
    integer :: got(2)
#if defined(USE_MPI) && !defined(STANDARD_ABI)
    ! MPICH 4.0's module lacks it.
    external :: MPI_CONVERSION_FN_NULL
#endif
    call MPI_Register_datarep('shifted', MPI_CONVERSION_FN_NULL, write_shifted, file_extent, 100_aint, e)
    call MPI_File_open(MPI_COMM_SELF, 'shifted' // achar(48 + rank), &
      MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, file, e)
    call MPI_File_set_view(file, start, MPI_INTEGER, MPI_INTEGER, 'shifted', MPI_INFO_NULL, e)
    call MPI_File_write_at(file, start, [1, 2], 2, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    call MPI_File_read_at(file, start, got, 2, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    CHECK(e == MPI_SUCCESS .and. all(got == [101, 102]))
    call MPI_File_close(file, e)
  end subroutine
end program
