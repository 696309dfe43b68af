#include "driver/commands/Doctor.h"

#include "codegen/cpu/Target.h"
#include "driver/Cache.h"
#include "runtime/Machine.h"
#include "runtime/support/Pages.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"

#include <dlfcn.h>

using llvm::formatv;
using llvm::StringRef;

namespace nc {
namespace {

using Findings = std::vector<std::pair<std::string, std::string>>;

/// Libraries stay loaded: drivers start threads, and the program ends next.
void *openLibrary(std::initializer_list<const char *> names) {
  for (const char *name : names)
    if (void *library = dlopen(name, RTLD_LAZY | RTLD_LOCAL))
      return library;
  return nullptr;
}

/// Calls a function that returns 0 on success. Gives -1 if the library lacks it.
template <typename... Arguments> int call(void *library, const char *name, Arguments... arguments) {
  auto *function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
  return function ? function(arguments...) : -1;
}

std::optional<std::string> findProgram(StringRef name) {
  auto path = llvm::sys::findProgramByName(name);
  return path ? std::optional(*path) : std::nullopt;
}

void examineCpu(Findings &findings) {
  llvm::Expected<cpu::Target> target = cpu::Target::create("", defaultThreadCount());
  if (!target) {
    findings.emplace_back("CPU", llvm::toString(target.takeError()));
    return;
  }
  findings.emplace_back("CPU",
                        formatv("{0} ({1}), {2} of memory, threads: {3}", target->name,
                                target->triple, formatBytes(totalMemory()), target->threads));
  std::vector<StringRef> features;
  for (StringRef name :
       {"sse4.2", "avx", "avx2", "fma", "avx512f", "avx512bf16", "amx-bf16", "neon", "bf16", "sve"})
    if (target->has(name))
      features.push_back(name);
  findings.emplace_back("Features", formatv("{0}; vectors of {1} f32; bf16 matmuls are {2}",
                                            features.empty() ? "none" : llvm::join(features, " "),
                                            target->lanes,
                                            target->pairsBf16 ? "native" : "no faster than f32"));
}

void examineGpus(Findings &findings) {
  void *cuda = openLibrary({"libcuda.so.1"});
  int version = 0;
  if (!cuda || call(cuda, "cuDriverGetVersion", &version) != 0) {
    findings.emplace_back("Driver", "not found (libcuda.so.1)");
    findings.emplace_back("GPU", "none");
    return;
  }
  Dl_info where{};
  dladdr(dlsym(cuda, "cuDriverGetVersion"), &where);
  findings.emplace_back("Driver", formatv("CUDA {0}.{1} ({2})", version / 1000, version % 1000 / 10,
                                          where.dli_fname));
  int count = 0;
  if (int status = call(cuda, "cuInit", 0U)) {
    const char *name = "an unknown error";
    call(cuda, "cuGetErrorName", status, &name);
    findings.emplace_back("GPU", formatv("none: the driver gives {0}", name ? name : "an error"));
  } else if (call(cuda, "cuDeviceGetCount", &count) != 0 || count == 0) {
    findings.emplace_back("GPU", "none");
  }
  for (int index = 0; index < count; ++index) {
    constexpr int MajorAttribute = 75, MinorAttribute = 76;
    int device = 0, major = 0, minor = 0;
    size_t bytes = 0;
    char name[256] = {};
    call(cuda, "cuDeviceGet", &device, index);
    call(cuda, "cuDeviceGetName", +name, int{sizeof name - 1}, device);
    call(cuda, "cuDeviceGetAttribute", &major, MajorAttribute, device);
    call(cuda, "cuDeviceGetAttribute", &minor, MinorAttribute, device);
    call(cuda, "cuDeviceTotalMem_v2", &bytes, device);
    findings.emplace_back(formatv("GPU {0}", index),
                          formatv("{0}, sm_{1}{2}, {3}", +name, major, minor, formatBytes(bytes)));
  }
}

std::string examinePtxas() {
  std::optional<std::string> path = findProgram("ptxas");
  if (!path)
    return "not found on the PATH; a driver can assemble PTX without it";
  llvm::SmallString<128> output;
  if (llvm::sys::fs::createTemporaryFile("ncc-doctor", "txt", output))
    return *path;
  llvm::FileRemover remover(output);
  int status = llvm::sys::ExecuteAndWait(*path, {*path, "--version"}, std::nullopt,
                                         {"", output.str(), ""}, /*SecondsToWait=*/30);
  auto text = llvm::MemoryBuffer::getFile(output);
  StringRef release = text ? (*text)->getBuffer().split("release ").second.split(',').first : "";
  return formatv("{0} ({1})", status != 0 || release.empty() ? "gives no version" : release, *path);
}

std::string examineMpi() {
  void *mpi = openLibrary({"libmpi.so.40", "libmpi.so.12", "libmpich.so.12", "libmpi.so"});
  // The standard allows this call before MPI_Init. MPICH writes up to 8192 bytes.
  std::vector<char> text(1 << 14);
  int length = 0;
  if (!mpi || call(mpi, "MPI_Get_library_version", text.data(), &length) != 0)
    return "not found (libmpi.so.40)";
  StringRef name = StringRef(text.data()).take_until([](char c) { return c == ',' || c == '\n'; });
  return formatv("{0} ({1})", name, findProgram("mpirun").value_or("no mpirun on the PATH"));
}

std::string examineNccl() {
  void *nccl = openLibrary({"libnccl.so.2"});
  int version = 0;
  if (!nccl || call(nccl, "ncclGetVersion", &version) != 0)
    return "not found (libnccl.so.2)";
  return formatv("{0}.{1}.{2}", version / 10000, version % 10000 / 100, version % 100);
}

} // namespace

std::string describeMachine() {
  Findings findings;
  examineCpu(findings);
  examineGpus(findings);
  findings.emplace_back("ptxas", examinePtxas());
  findings.emplace_back("MPI", examineMpi());
  findings.emplace_back("NCCL", examineNccl());
  findings.emplace_back("PDLL", llvm::sys::fs::can_execute(NC_PDLL_PROGRAM)
                                    ? NC_PDLL_PROGRAM
                                    : "not found (" NC_PDLL_PROGRAM "); only --rules needs it");
  std::optional<Cache> cache = Cache::fromEnvironment();
  findings.emplace_back("Cache", cache ? cache->path().string() : "none; set NCC_CACHE_DIR");

  std::string text;
  for (const auto &[subject, finding] : findings)
    text += formatv("{0,-9} {1}\n", subject + ":", finding);
  return text;
}

} // namespace nc
