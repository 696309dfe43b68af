#include "driver/StableHlo.h"

#include "codegen/Compile.h"
#include "codegen/stablehlo/Export.h"
#include "driver/Messages.h"
#include "runtime/format/HostTensor.h"
#include "runtime/support/Files.h"

#include "llvm/ADT/StringExtras.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace mlir;
using llvm::formatv;

namespace nc {
namespace {

class StableHloBackend : public Backend {
public:
  std::string identity() const override { return "stablehlo"; }
  void configure(KernelPipelineOptions &options) const override {}

  FailureOr<Artifact> generate(ModuleOp module) const override {
    Artifact artifact{.target = "stablehlo"};
    for (auto function : module.getOps<func::FuncOp>()) {
      if (!function.isPublic())
        continue;
      FailureOr<stablehlo::Exported> exported = stablehlo::exportEntry(function);
      if (failed(exported))
        return failure();
      artifact.code += exported->text + '\0';
      artifact.entries.emplace_back(signatureOf(function))
          .body.steps.emplace_back(Launch{static_cast<uint32_t>(artifact.kernels.size())});
      artifact.kernels.push_back({.name = function.getName().str(), .flops = exported->flops});
    }
    return artifact;
  }

  std::vector<std::string> textKinds() const override { return {}; }
  FailureOr<std::string> print(ArrayRef<func::FuncOp> kernels, StringRef kind) const override {
    return failure();
  }
};

/// The Python process that holds the device. python/ncc/stablehlo.py describes the requests.
class Runner {
public:
  /// A TPU serves one process, so all executors share it.
  static std::shared_ptr<Runner> shared(const std::string &device) {
    static std::weak_ptr<Runner> known;
    std::shared_ptr<Runner> runner = known.lock();
    if (!runner)
      known = runner = std::make_shared<Runner>(device);
    return runner;
  }

  explicit Runner(const std::string &device) {
    const char *named = std::getenv("NCC_PYTHON");
    python = named && *named ? named : "python3";
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
      throw Error(std::string("cannot start Python: ") + std::strerror(errno));
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    // -P keeps the current folder out of the path of imports.
    const char *arguments[] = {python.c_str(), "-P",           "-m",   "ncc.stablehlo",
                               "--serve",      device.c_str(), nullptr};
    int problem = posix_spawnp(&child, arguments[0], &actions, nullptr,
                               const_cast<char **>(arguments), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    socket = ends[0];
    if (problem != 0) {
      close(socket);
      fail("cannot be started: " + std::string(std::strerror(problem)));
    }
  }

  ~Runner() {
    close(socket);
    waitpid(child, nullptr, 0);
  }

  /// The answer goes to `answer`, which must be of its size.
  void ask(const std::string &request, StringRef payload = "", MutableArrayRef<char> answer = {}) {
    write(formatv("{0} {1}\n", payload.size(), request).str());
    write(payload);
    int64_t size = 0;
    read(&size, sizeof size);
    if (size < 0) {
      std::string message(-size, '\0');
      read(message.data(), message.size());
      throw Error(message);
    }
    if (std::cmp_not_equal(size, answer.size()))
      fail("gave a wrong answer");
    read(answer.data(), size);
  }

private:
  [[noreturn]] void fail(const std::string &what) const {
    throw Error(python + " " + what +
                "; to run --target stablehlo, it needs the packages ncc and " +
                "jax, and NCC_PYTHON can name another interpreter");
  }

  void write(StringRef bytes) const {
    while (!bytes.empty()) {
      ssize_t done = send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (done < 0 && errno != EINTR)
        fail("has ended");
      bytes = bytes.drop_front(std::max<ssize_t>(done, 0));
    }
  }

  void read(void *data, size_t bytes) const {
    for (size_t have = 0; have < bytes;) {
      ssize_t done = recv(socket, static_cast<char *>(data) + have, bytes - have, 0);
      if (done == 0 || (done < 0 && errno != EINTR))
        fail("has ended");
      have += std::max<ssize_t>(done, 0);
    }
  }

  std::string python;
  pid_t child = 0;
  int socket = -1;
};

/// Tensors stay on the device from step to step, known by their address here.
class XlaExecutor final : public Executor {
public:
  XlaExecutor(const Artifact &artifact, const std::string &device)
      : runner(Runner::shared(device)) {
    StringRef rest = artifact.code;
    for (const Entry &entry : artifact.entries)
      std::tie(texts[&entry], rest) = rest.split('\0');
  }

  ~XlaExecutor() override {
    std::string request = "drop";
    for (auto [port, tensor] : tensors)
      request += formatv(" {0}", port);
    try {
      runner->ask(request);
    } catch (const Error &) { // NOLINT(bugprone-empty-catch): an earlier request has reported it.
    }
  }

  void prepare(const Entry &entry) override {
    StringRef text = texts.at(&entry);
    runner->ask(formatv("compile {0}", programs[&entry] = checksum(text)), text);
  }

  void run(const Entry &entry, std::span<void *const> ports) override {
    for (auto [info, port] : llvm::zip(entry.arguments, ports))
      if (Tensor &tensor = tensors[port]; !std::exchange(tensor.onDevice, true))
        runner->ask(formatv("set {0}", port), {static_cast<char *>(port), byteCount(info)});
    std::string request = formatv("run {0}", programs.at(&entry));
    for (void *port : ports)
      request += formatv(" {0}", port);
    runner->ask(request);
    for (auto [info, port] : llvm::zip(entry.results, ports.subspan(entry.arguments.size())))
      tensors[port] = {true, byteCount(info)};
  }

  void changed(void *port) override { tensors[port] = {}; }

  void fetch(void *port) override {
    if (uint64_t bytes = std::exchange(tensors[port].newerBytes, 0))
      runner->ask(formatv("get {0}", port), "", {static_cast<char *>(port), bytes});
  }

  void wait() override { runner->ask("wait"); }

private:
  struct Tensor {
    bool onDevice = false;
    /// Its size, while only the device has its newest value.
    uint64_t newerBytes = 0;
  };

  std::shared_ptr<Runner> runner;
  llvm::DenseMap<const Entry *, StringRef> texts;
  llvm::DenseMap<const Entry *, uint64_t> programs;
  llvm::DenseMap<void *, Tensor> tensors;
};

} // namespace

std::unique_ptr<Backend> createStableHloBackend(const CompileOptions &options) {
  if (!llvm::is_contained({"", "cpu", "gpu", "tpu"}, options.arch))
    throw UsageError("--target stablehlo runs on --arch cpu, gpu or tpu, not " + options.arch);
  if (options.ranks > 1)
    throw UsageError("--target stablehlo runs on one device, and cannot be divided among ranks");
  return std::make_unique<StableHloBackend>();
}

std::unique_ptr<Executor> createXlaExecutor(const Artifact &artifact, const std::string &device) {
  return std::make_unique<XlaExecutor>(artifact, device);
}

} // namespace nc
