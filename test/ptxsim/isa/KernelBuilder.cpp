#include "test/ptxsim/isa/KernelBuilder.h"

#include <set>

namespace ptxsim {
namespace {

uint64_t alignUp(uint64_t value, uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

bool writesFirstOperand(const Statement &statement) {
  std::string_view opcode = statement.opcode;
  if (opcode.starts_with("bar"))
    return opcode.find(".red") != opcode.npos;
  return !statement.operands.empty() && statement.operands[0].kind != Term::Address &&
         !opcode.starts_with("br") && !opcode.starts_with("nanosleep");
}

/// Calls `visit(term, written)` on the leaves of the operands, and then on the guard.
template <typename F> void forEachTerm(const Statement &statement, F visit) {
  bool written = writesFirstOperand(statement);
  for (const Term &operand : statement.operands) {
    visit(operand, written);
    for (const Term &item : operand.items) {
      visit(item, written);
      for (const Term &coordinate : item.items)
        visit(coordinate, false);
    }
    written = false;
  }
  if (statement.guard)
    visit(*statement.guard, false);
}

} // namespace

bool isPlainCopy(const Statement &statement) {
  return statement.opcode.starts_with("mov.") && statement.operands.size() == 2 &&
         statement.operands[0].kind == Term::Register &&
         statement.operands[1].kind == Term::Register;
}

KernelBuilder::KernelBuilder(const ModuleSyntax &module, const EntrySyntax &entry, Kernel &kernel,
                             const std::map<std::string_view, uint64_t> &globals)
    : module(module), entry(entry), kernel(kernel), symbols(globals) {
  readDirectives();
  placeVariables();
  findWatched();
  placeRegisters();
}

void KernelBuilder::readDirectives() {
  unsigned blocks = 1, limit = 0;
  bool bounded = false;
  for (auto &[name, values] : entry.directives) {
    Dim3 size{1, 1, 1};
    std::copy_n(values.begin(), std::min<size_t>(3, values.size()), size.begin());
    if (name == ".reqntid")
      kernel.requiredBlock = size;
    if (name == ".maxnreg") {
      limit = size[0];
    } else if (name == ".minnctapersm") {
      blocks = std::max(size[0], 1u);
    } else {
      kernel.maxThreads = std::clamp(size[0] * size[1] * size[2], 1u, 1024u);
      bounded = true;
    }
  }
  if (!limit && bounded)
    limit = std::min<unsigned>(65536 / blocks / alignUp(kernel.maxThreads, 128), 255) / 8 * 8;
  kernel.registersPerThread = limit;
}

void KernelBuilder::placeVariables() {
  std::set<std::string_view> mentioned;
  for (const Statement &statement : entry.statements)
    forEachTerm(statement, [&](const Term &term, bool) {
      if (term.kind == Term::Symbol)
        mentioned.insert(term.name);
    });
  auto append = [&](const Variable &variable, uint32_t &size, uint64_t limit, const char *what) {
    uint64_t offset = alignUp(size, variable.alignment);
    if (variable.bytes > limit || offset + variable.bytes > limit)
      fail(Status::InvalidPtx, "kernel {} has more than {} bytes of {}", kernel.name, limit, what);
    size = offset + variable.bytes;
    return static_cast<uint32_t>(offset);
  };
  for (bool external : {false, true})
    for (const std::vector<Variable> *list : {&module.variables, &entry.variables})
      for (const Variable &variable : *list) {
        if (variable.external != external)
          continue;
        if (variable.space == Space::Param) {
          uint32_t offset = append(variable, kernel.parameterBytes,
                                   module.version >= 81 ? 32764 : 4096, "parameters");
          kernel.parameters.push_back({offset, static_cast<uint32_t>(variable.bytes)});
          symbols[variable.name] = offset;
        } else if (variable.space == Space::Local) {
          symbols[variable.name] = append(variable, kernel.localBytes, 512 << 10, "local memory");
        } else if (variable.space == Space::Shared && mentioned.contains(variable.name)) {
          symbols[variable.name] = SharedBase + append(variable, kernel.staticSharedBytes, 48 << 10,
                                                       "static shared memory");
        }
      }
  kernel.staticSharedBytes = alignUp(kernel.staticSharedBytes, 16);
}

void KernelBuilder::findWatched() {
  watchedIds.assign(entry.registerBits.size(), -1);
  auto watch = [&](const Term &term) {
    if (term.kind == Term::Register && watchedIds[term.value] < 0)
      watchedIds[term.value] = kernel.watchedRegisters++;
  };
  for (const Statement &statement : entry.statements)
    if (statement.opcode.starts_with("wgmma.mma_async"))
      for (const Term &operand : statement.operands)
        std::ranges::for_each(operand.items, watch);
  for (uint32_t known = 0; known != kernel.watchedRegisters;) {
    known = kernel.watchedRegisters;
    for (const Statement &statement : entry.statements)
      if (isPlainCopy(statement) && (watchedIds[statement.operands[0].value] >= 0 ||
                                     watchedIds[statement.operands[1].value] >= 0))
        std::ranges::for_each(statement.operands, watch);
  }
}

std::vector<WatchedUse> KernelBuilder::watchedUses(const Statement &statement) const {
  std::vector<WatchedUse> uses;
  forEachTerm(statement, [&](const Term &term, bool written) {
    if (term.kind == Term::Register && watchedIds[term.value] >= 0)
      uses.push_back({static_cast<uint32_t>(watchedIds[term.value]), written});
  });
  return uses;
}

/// Most registers live for a few instructions of one straight run. Sharing places among those keeps
/// a warp's file in the host's cache.
void KernelBuilder::placeRegisters() {
  std::vector<bool> leader(entry.statements.size() + 1);
  for (const Scope &scope : entry.scopes)
    for (auto [name, pc] : scope.labels)
      leader[pc] = true;
  struct Life {
    int first = -1, last = -1, run = 0;
    bool brief = false;
  };
  std::vector<Life> lives(entry.registerBits.size());
  int run = 0, count = entry.statements.size();
  for (int pc = 0; pc < count; ++pc) {
    const Statement &statement = entry.statements[pc];
    run += leader[pc];
    forEachTerm(statement, [&](const Term &term, bool written) {
      if (term.kind != Term::Register)
        return;
      Life &life = lives[term.value];
      if (life.first < 0)
        life = {pc, pc, run, written && !statement.guard && watchedIds[term.value] < 0};
      life.brief &= life.run == run && (written || life.first != pc);
      life.last = pc;
    });
  }
  places.resize(lives.size());
  std::map<unsigned, std::vector<Reg>> spare;
  for (int pc = 0; pc < count; ++pc) {
    forEachTerm(entry.statements[pc], [&](const Term &term, bool) {
      if (term.kind != Term::Register || places[term.value])
        return;
      std::vector<Reg> &list = spare[entry.registerBits[term.value]];
      if (!lives[term.value].brief || list.empty())
        list.push_back(allocate(entry.registerBits[term.value]));
      places[term.value] = list.back();
      list.pop_back();
    });
    forEachTerm(entry.statements[pc], [&](const Term &term, bool) {
      if (term.kind != Term::Register || !lives[term.value].brief || lives[term.value].last != pc)
        return;
      lives[term.value].brief = false;
      spare[places[term.value].bits].push_back(places[term.value]);
    });
  }
}

Reg KernelBuilder::allocate(unsigned bits) {
  uint32_t offset = kernel.registers.size() * 4;
  if (bits == 1 && nextPredicate % 128)
    offset = nextPredicate;
  else
    kernel.registers.resize(kernel.registers.size() + (bits == 64 ? 64 : 32), 0x7FFF7FFF);
  if (bits == 1)
    nextPredicate = offset + 4;
  return {offset, static_cast<uint8_t>(bits)};
}

Reg KernelBuilder::constant(uint64_t value, unsigned bits) {
  Reg &place = constants[{value, bits}];
  if (place)
    return place;
  place = allocate(bits);
  uint32_t *words = &kernel.registers[place.offset / 4];
  if (bits == 1)
    *words = value ? AllLanes : 0;
  else
    for (unsigned i = 0; i < (bits == 64 ? 64 : 32); ++i)
      words[i] = bits == 64 && i % 2 ? value >> 32 : value;
  return place;
}

Reg KernelBuilder::special(std::string_view name) {
  static const auto Known = [] {
    std::map<std::string, std::pair<Special, unsigned>, std::less<>> known{
        {"%laneid", {Special::Lane, 0}},          {"%warpid", {Special::Warp, 0}},
        {"%lanemask_lt", {Special::LaneMask, 1}}, {"%lanemask_eq", {Special::LaneMask, 2}},
        {"%lanemask_le", {Special::LaneMask, 3}}, {"%lanemask_gt", {Special::LaneMask, 4}},
        {"%lanemask_ge", {Special::LaneMask, 6}}, {"%dynamic_smem_size", {Special::Dynamic, 0}}};
    for (unsigned axis = 0; axis < 3; ++axis) {
      std::string suffix{'.', "xyz"[axis]};
      known["%tid" + suffix] = {Special::Thread, axis};
      known["%ntid" + suffix] = {Special::BlockSize, axis};
      known["%ctaid" + suffix] = {Special::Block, axis};
      known["%nctaid" + suffix] = {Special::GridSize, axis};
    }
    return known;
  }();
  if (name == "WARP_SZ")
    return constant(32, 32);
  auto found = Known.find(name);
  if (found == Known.end())
    return {};
  Reg &place = specials[name];
  if (!place) {
    place = allocate(32);
    kernel.specials.push_back({found->second.first, found->second.second, place});
  }
  return place;
}

} // namespace ptxsim
