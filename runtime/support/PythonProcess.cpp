#include "runtime/support/PythonProcess.h"

#include <cerrno>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utility>

namespace nc {

std::string pythonInterpreter() {
  const char *named = std::getenv("NCC_PYTHON");
  return std::string(named && *named ? named : DefaultPython);
}

std::unique_ptr<PythonProcess> PythonProcess::start(const std::string &python,
                                                    const std::vector<std::string> &arguments) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    return nullptr;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  // A server's connections must close when the server closes them.
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  // -P keeps the current folder out of the path of imports.
  std::vector<const char *> words = {python.c_str(), "-P"};
  for (const std::string &argument : arguments)
    words.push_back(argument.c_str());
  words.push_back(nullptr);
  pid_t child = 0;
  int problem =
      posix_spawnp(&child, words[0], &actions, nullptr, const_cast<char **>(words.data()), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (problem == 0)
    return std::make_unique<PythonProcess>(child, ends[0]);
  close(ends[0]);
  errno = problem;
  return nullptr;
}

bool PythonProcess::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    ssize_t done = send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (done < 0 && errno != EINTR)
      return false;
    bytes.remove_prefix(std::max<ssize_t>(done, 0));
  }
  return true;
}

bool PythonProcess::read(void *data, size_t bytes) const {
  for (size_t have = 0; have < bytes;) {
    ssize_t done = recv(socket, static_cast<char *>(data) + have, bytes - have, 0);
    if (done == 0 || (done < 0 && errno != EINTR))
      return false;
    have += std::max<ssize_t>(done, 0);
  }
  return true;
}

int PythonProcess::finish() {
  if (socket < 0)
    return 0;
  close(std::exchange(socket, -1));
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

} // namespace nc
