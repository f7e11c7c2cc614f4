// The host is written in what C and C++ have in common.
#include "host.c"
