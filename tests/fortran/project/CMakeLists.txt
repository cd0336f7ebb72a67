cmake_minimum_required(VERSION 3.16)
project(heat Fortran)
find_package(MPI 5.0 REQUIRED)
if(NOT (MPI_Fortran_HAVE_F77_HEADER AND MPI_Fortran_HAVE_F90_MODULE AND MPI_Fortran_HAVE_F08_MODULE))
  message(FATAL_ERROR "a Fortran binding was not found")
endif()

add_executable(heat heat.f90)
target_link_libraries(heat MPI::MPI_Fortran)
