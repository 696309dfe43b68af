// ncc-opt: every pass, with mlir-opt's flags.
#include "driver/commands/OptMain.h"

int main(int argc, char **argv) { return nc::optMain(argc, argv); }
