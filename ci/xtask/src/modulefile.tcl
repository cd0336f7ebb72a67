#%Module
# For Lmod and Environment Modules: `module use PREFIX/share/modulefiles; module load weft`.

module-whatis "Weft, an MPI 5.0 runtime"
conflict mpich openmpi impi mvapich

# This file is PREFIX/share/modulefiles/weft/VERSION. Normalizing a path below it follows a link to it.
set prefix [file normalize $ModulesCurrentModulefile/below]
for {set level 0} {$level < 5} {incr level} {
    set prefix [file dirname $prefix]
}

prepend-path PATH $prefix/bin
prepend-path MANPATH $prefix/share/man
# An empty entry stands for the system's pages.
append-path MANPATH {}
prepend-path PKG_CONFIG_PATH $prefix/lib/pkgconfig
prepend-path LD_LIBRARY_PATH $prefix/lib
prepend-path LD_AUDIT $prefix/lib/mpich/libweft_audit.so
# Valgrind splits the variable at every space.
if {![regexp {\s} $prefix]} {
    append-path -d { } VALGRIND_OPTS --suppressions=$prefix/share/weft/valgrind.supp
}
setenv MPI_HOME $prefix
