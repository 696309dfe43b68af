#include "runtime/cpu/SharedObject.h"

#include "runtime/support/Error.h"

#include <cerrno>
#include <cstring>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

namespace nc {

SharedObject::SharedObject(std::string_view elf)
    : descriptor(memfd_create("ncc-kernels", MFD_CLOEXEC)) {
  std::string problem;
  while (!elf.empty() && problem.empty()) {
    ssize_t count = descriptor < 0 ? -1 : write(descriptor, elf.data(), elf.size());
    if (count < 0)
      problem = std::strerror(errno);
    else
      elf.remove_prefix(count);
  }
  if (problem.empty()) {
    std::string path = "/proc/self/fd/" + std::to_string(descriptor);
    handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle)
      return;
    problem = dlerror();
  }
  close(descriptor);
  throw Error("cannot load the model's code: " + problem);
}

SharedObject::~SharedObject() {
  dlclose(handle);
  close(descriptor);
}

void *SharedObject::lookUp(const std::string &symbol) const {
  void *address = dlsym(handle, symbol.c_str());
  if (!address)
    throw Error("the model's code lacks the symbol '" + symbol + "'");
  return address;
}

} // namespace nc
