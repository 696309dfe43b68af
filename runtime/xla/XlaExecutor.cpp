#include "runtime/xla/XlaExecutor.h"

#include "runtime/format/HostTensor.h"
#include "runtime/support/Error.h"
#include "runtime/support/Files.h"
#include "runtime/support/PythonProcess.h"

#include <fmt/format.h>

#include <cstring>
#include <map>
#include <utility>

namespace nc {
namespace {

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

  explicit Runner(const std::string &device)
      : process(PythonProcess::start(python, {"-m", "ncc.stablehlo", "--serve", device})) {
    if (!process)
      fail("cannot be started: " + std::string(std::strerror(errno)));
  }

  /// The answer goes to `answer`, which must be of its size.
  void ask(const std::string &request, std::string_view payload = "", std::span<char> answer = {}) {
    write(fmt::format("{} {}\n", payload.size(), request));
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

  void write(std::string_view bytes) const {
    if (!process->write(bytes))
      fail("has ended");
  }

  void read(void *data, size_t bytes) const {
    if (!process->read(data, bytes))
      fail("has ended");
  }

  std::string python = pythonInterpreter();
  std::unique_ptr<PythonProcess> process;
};

/// Tensors stay on the device from step to step, known by their address here.
class XlaExecutor final : public Executor {
public:
  XlaExecutor(const Artifact &artifact, const std::string &device)
      : runner(Runner::shared(device)) {
    std::string_view rest = artifact.code;
    for (const Entry &entry : artifact.entries) {
      size_t size = rest.find('\0');
      texts[&entry] = rest.substr(0, size);
      rest.remove_prefix(size + 1);
    }
  }

  ~XlaExecutor() override {
    std::string request = "drop";
    for (auto [port, tensor] : tensors)
      request += fmt::format(" {}", port);
    try {
      runner->ask(request);
    } catch (const Error &) { // NOLINT(bugprone-empty-catch): an earlier request has reported it.
    }
  }

  void prepare(const Entry &entry) override {
    std::string_view text = texts.at(&entry);
    runner->ask(fmt::format("compile {}", programs[&entry] = checksum(text)), text);
  }

  void run(const Entry &entry, std::span<void *const> ports) override {
    size_t arguments = entry.arguments.size();
    for (size_t i = 0; i < arguments; ++i)
      if (!std::exchange(tensors[ports[i]].onDevice, true))
        runner->ask(fmt::format("set {}", ports[i]),
                    {static_cast<char *>(ports[i]), byteCount(entry.arguments[i])});
    std::string request = fmt::format("run {}", programs.at(&entry));
    for (void *port : ports)
      request += fmt::format(" {}", port);
    runner->ask(request);
    for (size_t i = 0; i < entry.results.size(); ++i)
      tensors[ports[arguments + i]] = {true, byteCount(entry.results[i])};
  }

  void changed(void *port) override { tensors[port] = {}; }

  void fetch(void *port) override {
    if (uint64_t bytes = std::exchange(tensors[port].newerBytes, 0))
      runner->ask(fmt::format("get {}", port), "", {static_cast<char *>(port), bytes});
  }

  void wait() override { runner->ask("wait"); }

private:
  struct Tensor {
    bool onDevice = false;
    /// Its size, while only the device has its newest value.
    uint64_t newerBytes = 0;
  };

  std::shared_ptr<Runner> runner;
  std::map<const Entry *, std::string_view> texts;
  std::map<const Entry *, uint64_t> programs;
  std::map<void *, Tensor> tensors;
};

} // namespace

std::unique_ptr<Executor> createXlaExecutor(const Artifact &artifact, const std::string &device) {
  return std::make_unique<XlaExecutor>(artifact, device);
}

} // namespace nc
