// A refusal of the server's.
#pragma once

#include "runtime/support/Error.h"

namespace nc {

class ApiError : public Error {
public:
  ApiError(int status, const std::string &message, std::string field = "", std::string code = "")
      : Error(message), status(status), field(std::move(field)), code(std::move(code)) {}

  std::string json() const;

  int status;
  std::string field, code;
};

} // namespace nc
