// The page that --html writes: Page.html with the data of one compile in it.
#pragma once

#include "runtime/format/Artifact.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/JSON.h"

namespace nc {

class Page {
public:
  explicit Page(std::string title) : title(std::move(title)) {}

  void addPass(llvm::StringRef name, llvm::StringRef module);
  void addKernel(llvm::StringRef name, llvm::StringRef ops, llvm::StringRef code);
  std::string render(const Artifact &artifact, llvm::ArrayRef<std::string> remarks) const;

private:
  std::string title;
  llvm::json::Array passes;
  llvm::json::Object kernelTexts;
};

} // namespace nc
