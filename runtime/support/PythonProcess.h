// A Python child process, with a socket as its standard input.
#pragma once

#include <memory>
#include <string>
#include <sys/types.h>
#include <vector>

namespace nc {

constexpr std::string_view DefaultPython = "python3";

/// NCC_PYTHON, or else the default.
std::string pythonInterpreter();

/// What it prints goes to standard error. It must end when its socket closes.
class PythonProcess {
public:
  /// Null if it cannot be started, with the cause in `errno`.
  static std::unique_ptr<PythonProcess> start(const std::string &python,
                                              const std::vector<std::string> &arguments);
  PythonProcess(pid_t child, int socket) : child(child), socket(socket) {}
  ~PythonProcess() { finish(); }
  PythonProcess(const PythonProcess &) = delete;
  PythonProcess &operator=(const PythonProcess &) = delete;

  /// Both return false once the process has ended.
  [[nodiscard]] bool write(std::string_view bytes) const;
  [[nodiscard]] bool read(void *data, size_t bytes) const;
  /// Closes the socket and waits. Returns the signal that has ended the process, or 0.
  int finish();

private:
  pid_t child;
  int socket;
};

} // namespace nc
