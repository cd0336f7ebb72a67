// The same program, through the C++ compiler.
#include "hello.c"
