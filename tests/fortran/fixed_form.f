C     A program of MPI 1's time. With MPICH's ABI it also makes calls
C     that MPI 3.0 removed, whose addresses are default INTEGERs.
      PROGRAM FIXED
      INCLUDE 'mpif.h'
      INTEGER RANKS, E
#ifndef STANDARD_ABI
      INTEGER A(3), PLACES(2), ONES(2), TYPES(2), PAIR, EXTENT(2)
      DATA ONES /1, 1/, TYPES /2*MPI_INTEGER/, EXTENT /0, 5/
#endif
      CALL MPI_INIT(E)
      CALL MPI_COMM_SIZE(MPI_COMM_WORLD, RANKS, E)
#ifndef STANDARD_ABI
      CALL MPI_ADDRESS(A(3), PLACES(2), E)
      CALL MPI_ADDRESS(A(1), PLACES(1), E)
      PLACES(2) = PLACES(1) - PLACES(2)
      PLACES(1) = 0
      CALL MPI_TYPE_STRUCT(2, ONES, PLACES, TYPES, PAIR, E)
      CALL MPI_TYPE_EXTENT(PAIR, EXTENT(1), E)
      IF (EXTENT(1) .NE. 12 .OR. EXTENT(2) .NE. 5) STOP 1
#endif
      WRITE (*, '(I1, A)') RANKS, ' ranks'
      CALL MPI_FINALIZE(E)
      END
