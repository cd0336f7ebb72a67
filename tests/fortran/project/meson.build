project('heat', 'fortran')

executable('heat', 'heat.f90', dependencies: dependency('mpi', language: 'fortran'))
