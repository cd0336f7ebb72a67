cmake_minimum_required(VERSION 3.16)
project(hello C CXX)
find_package(MPI 5.0 REQUIRED)

add_executable(c hello.c)
target_link_libraries(c MPI::MPI_C)
add_executable(cxx hello.cc)
target_link_libraries(cxx MPI::MPI_CXX)
