// A fixture that parses modules and keeps the errors.
#pragma once

#include "dialect/Ops.h"

#include "mlir/Parser/Parser.h"

#include <gmock/gmock.h>

namespace nc {

class ParsingTest : public testing::Test {
protected:
  ParsingTest() {
    context.loadDialect<NcDialect>();
    context.getDiagEngine().registerHandler([this](mlir::Diagnostic &d) { errors += d.str(); });
  }

  mlir::OwningOpRef<mlir::ModuleOp> parse(const std::string &text) {
    auto module = mlir::parseSourceString<mlir::ModuleOp>(text, &context);
    if (!module)
      throw std::runtime_error(errors);
    return module;
  }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  std::string errors;
};

} // namespace nc
