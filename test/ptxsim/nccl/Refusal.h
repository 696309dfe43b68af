// How the stand-in for NCCL reports a broken rule.
#pragma once

#include "test/ptxsim/nccl/Api.h"

#include <fmt/core.h>
#include <stdexcept>

namespace ptxsim::nccl {

struct Refusal : std::runtime_error {
  Refusal(Result result, const std::string &why) : runtime_error(why), result(result) {}
  Result result;
};

template <typename... Arguments>
[[noreturn]] void refuse(Result result, fmt::format_string<Arguments...> why,
                         Arguments &&...arguments) {
  throw Refusal(result, fmt::format(why, std::forward<Arguments>(arguments)...));
}

} // namespace ptxsim::nccl
