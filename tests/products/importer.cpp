#include <unistd.h>

extern "C" pid_t ask() { return getpid(); }
