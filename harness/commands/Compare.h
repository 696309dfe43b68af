// `ncc report`: the metrics of several runs in one page.
#pragma once

#include <string>
#include <vector>

namespace nc {

struct CompareOptions {
  std::vector<std::string> runs;
  std::string output;
};

/// Takes no lock, so the runs may be under way.
void compareCommand(const CompareOptions &options);

} // namespace nc
