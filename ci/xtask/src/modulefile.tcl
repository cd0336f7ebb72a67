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
# With any audit library, glibc's clean-up for valgrind frees what malloc never gave.
prepend-path -d { } VALGRIND_OPTS --run-libc-freeres=no
setenv MPI_HOME $prefix
