#include "test/ptxsim/machine/Kernel.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

namespace ptxsim {

std::string Kernel::describe(unsigned pc) const {
  std::string line(notes[pc].text);
  std::erase(line, '\t');
  if (line.size() > 100)
    line = line.substr(0, 97) + "...";
  return fmt::format("line {} `{}`", notes[pc].line, line);
}

namespace {

using Edges = std::vector<std::vector<unsigned>>;

/// Reverse post-order. Later successors are explored first, which ranks a loop before its exit.
void rank(Kernel &kernel, Edges successors) {
  uint32_t next = successors.size();
  std::vector<bool> seen(next);
  std::vector<unsigned> stack{0};
  seen[0] = true;
  while (!stack.empty()) {
    std::vector<unsigned> &left = successors[stack.back()];
    if (left.empty()) {
      kernel.instructions[stack.back()].rank = next--;
      stack.pop_back();
      continue;
    }
    if (!seen[left.back()]) {
      seen[left.back()] = true;
      stack.push_back(left.back());
    }
    left.pop_back();
  }
}

/// The instructions of each loop, by its header.
std::map<unsigned, std::set<unsigned>> findLoops(const Kernel &kernel, const Edges &successors) {
  Edges predecessors(successors.size());
  for (unsigned pc = 0; pc < successors.size(); ++pc)
    for (unsigned next : successors[pc])
      if (kernel.instructions[pc].rank)
        predecessors[next].push_back(pc);
  std::map<unsigned, std::set<unsigned>> loops;
  for (unsigned header = 0; header < successors.size(); ++header) {
    std::vector<unsigned> work;
    for (unsigned pc : predecessors[header])
      if (kernel.instructions[pc].rank >= kernel.instructions[header].rank)
        work.push_back(pc);
    if (!work.empty())
      loops[header].insert(header);
    while (!work.empty()) {
      unsigned pc = work.back();
      work.pop_back();
      if (loops[header].insert(pc).second)
        work.insert(work.end(), predecessors[pc].begin(), predecessors[pc].end());
    }
  }
  return loops;
}

} // namespace

void analyzeControlFlow(Kernel &kernel) {
  Edges successors;
  for (const InstructionNotes &notes : kernel.notes) {
    std::vector<unsigned> next = notes.targets;
    if (notes.fallsThrough)
      next.push_back(successors.size() + 1);
    std::sort(next.begin(), next.end());
    successors.push_back(std::move(next));
  }
  rank(kernel, successors);

  auto loops = findLoops(kernel, successors);
  Role work = Role::Multiply;
  for (const Instruction &instruction : kernel.instructions)
    work = std::max(work, instruction.role);
  std::set<unsigned> working;
  for (auto &[header, body] : loops)
    for (unsigned pc : body) {
      ++kernel.notes[pc].loopDepth;
      if (kernel.instructions[pc].role == work)
        working.insert(header);
    }
  for (unsigned header : working) {
    const std::set<unsigned> &body = loops[header];
    if (std::ranges::count_if(working, [&](unsigned other) { return body.contains(other); }) == 1)
      for (unsigned pc : body)
        kernel.notes[pc].inMainLoop = true;
  }
}

} // namespace ptxsim
