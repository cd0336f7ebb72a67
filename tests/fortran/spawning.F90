! Lists of commands and arguments. The program spawns itself, and each child reports its arguments.
#include "check.inc"
program spawning
  use checking
  implicit none
  HANDLE(MPI_Comm) :: others
  character(len=4096) :: commands(2)
  character(len=12) :: lists(2, 3), seen(2)
  integer :: i
  call begin_checks()
  call MPI_Comm_get_parent(others, e)
  if (others /= MPI_COMM_NULL) then
    CHECK(command_argument_count() <= 2)
    do i = 1, 2
      call get_command_argument(i, seen(i))
    end do
    call MPI_Send(seen, 24, MPI_CHARACTER, 0, 0, others, e)
    call MPI_Comm_disconnect(others, e)
    call MPI_Finalize(e)
    stop
  end if

  ! Only the root's lists count, so the others have no blank string to end them.
  call get_command_argument(0, commands(1))
  commands(2) = commands(1)
  lists = 'unread'
  if (rank == 0) lists = reshape([character(len=12) :: ' two words', 'alone', 'second', '', '', ''], [2, 3])
  call MPI_Comm_spawn_multiple(2, commands, lists, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, MPI_COMM_WORLD, &
    others, MPI_ERRCODES_IGNORE, e)
  call expect(0, 'two words', 'second')
  call expect(1, 'alone', '')
  call MPI_Comm_disconnect(others, e)
  call MPI_Comm_spawn(commands(1), MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, others, MPI_ERRCODES_IGNORE, e)
  call expect(0, '', '')
  call MPI_Comm_disconnect(others, e)
  call end_checks()
contains
  subroutine expect(child, first, second)
    integer, intent(in) :: child
    character(len=*), intent(in) :: first, second
    if (rank /= 0) return
    call MPI_Recv(seen, 24, MPI_CHARACTER, child, 0, others, MPI_STATUS_IGNORE, e)
    CHECK(seen(1) == first .and. seen(2) == second)
  end subroutine
end program
