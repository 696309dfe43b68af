// How the simulator refuses: a driver status, and a message for people.
#pragma once

#include "test/ptxsim/machine/Status.h"

#include <fmt/core.h>

#include <stdexcept>

namespace ptxsim {

struct Fault : std::runtime_error {
  Fault(Status status, const std::string &message) : runtime_error(message), status(status) {}
  Status status;
};

template <typename... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Status status, fmt::format_string<Args...> format,
                                                 Args... args) {
  throw Fault(status, fmt::vformat(format, fmt::make_format_args(args...)));
}

} // namespace ptxsim
