#include "codegen/cpu/Link.h"

#include "lld/Common/Driver.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

#include <mutex>

LLD_HAS_DRIVER(elf)

using namespace llvm;

namespace nc::cpu {

Expected<std::string> linkShared(ArrayRef<std::string> objects) {
  SmallString<128> folder;
  if (std::error_code error = sys::fs::createUniqueDirectory("ncc-link", folder))
    return createStringError("cannot make a temporary folder: " + error.message());
  scope_exit cleanUp([&] { std::ignore = sys::fs::remove_directories(folder); });

  std::string output = (folder + "/kernels.so").str();
  std::vector<std::string> arguments{"ld.lld",      "-shared", "--no-undefined",
                                     "--threads=1", "-o",      output};
  for (auto [index, object] : enumerate(objects)) {
    arguments.push_back((folder + "/" + Twine(index) + ".o").str());
    if (Error error = writeToOutput(arguments.back(), [&](raw_ostream &stream) {
          stream << object;
          return Error::success();
        }))
      return error;
  }

  // lld keeps its state in globals.
  static std::mutex linker;
  std::scoped_lock lock(linker);
  std::string messages;
  raw_string_ostream stream(messages);
  auto pointers = map_to_vector(arguments, [](const std::string &text) { return text.c_str(); });
  if (lld::lldMain(pointers, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0)
    return createStringError("cannot link the kernels: " + messages);
  auto linked = MemoryBuffer::getFile(output);
  if (!linked)
    return createStringError("cannot read the linked kernels: " + linked.getError().message());
  return (*linked)->getBuffer().str();
}

} // namespace nc::cpu
