// ncc: the compiler, and the commands that use it.
#include "driver/commands/CommandLine.h"

int main(int argc, char **argv) { nc::nccMain(argc, argv, NC_VERSION); }
