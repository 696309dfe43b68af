/* The calls of the CUDA driver and of MPI that `ncc doctor` makes. */
#include <stdio.h>
#include <stdlib.h>

int cuInit(unsigned flags) { return getenv("NO_DEVICE") ? 100 : 0; }
int cuGetErrorName(int status, const char **name) { return *name = "CUDA_ERROR_NO_DEVICE", 0; }
int cuDriverGetVersion(int *version) { return *version = 12040, 0; }
int cuDeviceGetCount(int *count) { return *count = 2, 0; }
int cuDeviceGet(int *device, int index) { return *device = index, 0; }
int cuDeviceGetName(char *name, int size, int at) { return snprintf(name, size, "Card %d", at), 0; }
int cuDeviceGetAttribute(int *value, int which, int at) { return *value = which == 75 ? 8 : 6, 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int at) { return *bytes = 24000000000, 0; }

int MPI_Get_library_version(char *text, int *length) {
  return *length = sprintf(text, "Some MPI v4.1, package: test"), 0;
}
