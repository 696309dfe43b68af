// ncc-run: the commands for a compiled model, without the compiler.
#include "harness/commands/RunMain.h"

int main(int argc, char **argv) { return nc::nccRunMain(argc, argv, NC_VERSION); }
