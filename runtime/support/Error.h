// What the runtime, the harness and the tools throw.
#pragma once

#include <stdexcept>

namespace nc {

/// A refusal. The message names the cause, and a program ends with status 1.
class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// A wrong command line. A program ends with status 2.
class UsageError : public Error {
public:
  using Error::Error;
};

} // namespace nc
