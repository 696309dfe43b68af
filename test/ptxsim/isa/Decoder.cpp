#include "test/ptxsim/isa/KernelBuilder.h"

namespace ptxsim {

Decoder::Decoder(KernelBuilder &builder, const Statement &statement)
    : builder(builder), statement(statement) {
  std::string_view rest = statement.opcode;
  for (size_t dot; (dot = rest.rfind('.')) != rest.npos; rest = rest.substr(0, dot))
    modifiers.insert(modifiers.begin(), rest.substr(dot + 1));
  mnemonic = rest;
  notes.line = statement.line;
  // Opcodes point into the source, which ends with a zero.
  notes.text = {statement.opcode.data(), std::strcspn(statement.opcode.data(), "\r\n")};
  if (statement.guard)
    instruction.guard = place(*statement.guard, Predicate);
}

void Decoder::refuse(std::string_view why) const {
  fail(Status::InvalidPtx, "line {} `{}`: {}", statement.line, notes.text.substr(0, 100), why);
}

void Decoder::requireTarget(unsigned target) const {
  // What is particular to sm_90a is gone from later targets.
  if (target == 91 ? builder.module.target != 90 || !builder.module.archSpecific
                   : builder.module.target < target)
    refuse(target == 91 ? "needs the target sm_90a" : fmt::format("needs sm_{} or later", target));
}

bool Decoder::take(std::string_view modifier) {
  auto found = std::ranges::find(modifiers, modifier);
  return found != modifiers.end() && (modifiers.erase(found), true);
}

void Decoder::expect(std::string_view modifier) { chooseOne({modifier}); }

int Decoder::choose(std::initializer_list<std::string_view> choices) {
  for (const std::string_view &choice : choices)
    if (take(choice))
      return &choice - choices.begin();
  return -1;
}

int Decoder::chooseOne(std::initializer_list<std::string_view> choices) {
  int choice = choose(choices);
  if (choice < 0)
    refuse(fmt::format("expected a modifier such as .{}", *choices.begin()));
  return choice;
}

std::string_view Decoder::takePrefixed(std::string_view prefix) {
  for (std::string_view modifier : modifiers)
    if (modifier.starts_with(prefix) && take(modifier))
      return modifier.substr(prefix.size());
  refuse(fmt::format("expected a modifier that starts with .{}", prefix));
}

Type Decoder::type() {
  static const auto Known = [] {
    std::map<std::string, Type, std::less<>> known{
        {"pred", Predicate}, {"f32", Single}, {"f64", {'f', 64, F64}}, {"tf32", {'f', 32, Tf32}}};
    for (char kind : {'b', 'u', 's'})
      for (unsigned bits : {8, 16, 32, 64})
        known[kind + std::to_string(bits)] = {kind, bits};
    for (auto [name, format] :
         {std::pair{"f16", F16}, {"bf16", Bf16}, {"e4m3", E4m3}, {"e5m2", E5m2}}) {
      unsigned bits = format.bits();
      known[name] = {'f', bits, format};
      known[std::string(name) + "x2"] = {'f', 2 * bits, format, true};
    }
    return known;
  }();
  for (std::string_view modifier : modifiers)
    if (auto found = Known.find(modifier); found != Known.end() && take(modifier)) {
      Format format = found->second.format;
      requireTarget(format == Bf16 || format == Tf32 ? 80 : format.bits() == 8 ? 89 : 0);
      return found->second;
    }
  refuse("unknown instruction, or one without its type");
}

Space Decoder::space() {
  if (choose({"global", "const"}) >= 0)
    return Space::Global;
  // A launch without clusters has clusters of one block.
  if (choose({"shared", "shared::cta", "shared::cluster"}) >= 0)
    return Space::Shared;
  if (choose({"param", "param::entry"}) >= 0)
    return Space::Param;
  return take("local") ? Space::Local : Space::Generic;
}

const Term &Decoder::peek() const {
  if (atEnd())
    refuse("too few operands");
  return statement.operands[used];
}

const Term &Decoder::next() {
  const Term &term = peek();
  ++used;
  return term;
}

Reg Decoder::place(const Term &term, Type type, bool wider) {
  uint64_t value = term.value;
  switch (term.kind) {
  case Term::Register: {
    Reg reg = builder.places[value];
    reg.negated = term.negated;
    if (reg.bits != type.bits && !(wider && reg.bits > type.bits))
      refuse(fmt::format("{} has {} bits, not {}", term.name, reg.bits, type.bits));
    return reg;
  }
  case Term::Symbol:
    if (auto found = builder.symbols.find(term.name); found != builder.symbols.end())
      return builder.constant(found->second + value, type.bits);
    if (Reg reg = builder.special(term.name); reg && type.bits > 1 && type.bits < 64)
      return reg;
    refuse(fmt::format("unknown name '{}'", term.name));
  case Term::Single:
    if (type.bits == 64)
      value = toLane<double>(fromLane<float>(value));
    return builder.constant(value, type.bits);
  case Term::Double:
    if (type.bits == 32)
      value = toLane<float>(fromLane<double>(value));
    return builder.constant(value, type.bits);
  case Term::Integer:
    return builder.constant(value, type.bits);
  default:
    refuse("expected a register or a constant");
  }
}

Reg Decoder::result(Type type, bool wider) {
  if (peek().kind != Term::Register)
    refuse("the result must be a register");
  return place(next(), type, wider);
}

std::pair<Reg, Reg> Decoder::resultAndPredicate(Type type) {
  if (peek().kind != Term::Pair)
    return {result(type), {}};
  const std::vector<Term> &items = next().items;
  return {items[0].kind == Term::Sink ? Reg{} : place(items[0], type),
          items[1].kind == Term::Sink ? Reg{} : place(items[1], Predicate)};
}

std::vector<Reg> Decoder::list(size_t count, Type type, bool wider) {
  bool isResult = used == 0;
  const Term &term = next();
  std::vector<Reg> result;
  for (const Term &item : term.kind == Term::List ? term.items : std::vector{term}) {
    if (isResult && item.kind != Term::Register && item.kind != Term::Sink)
      refuse("the result must be a register");
    result.push_back(isResult && item.kind == Term::Sink ? Reg{} : place(item, type, wider));
  }
  if (result.size() != count)
    refuse(fmt::format("expected a list of {}, found {}", count, result.size()));
  return result;
}

Address Decoder::address() {
  const Term &term = next();
  if (term.kind != Term::Address)
    refuse("expected an address in brackets");
  const Term &base = term.items[0];
  return {place(base, base.kind == Term::Register ? B32 : B64, true), term.value};
}

uint64_t Decoder::immediate() {
  if (peek().kind != Term::Integer)
    refuse("expected a constant");
  return next().value;
}

unsigned Decoder::findLabel(std::string_view name) {
  for (unsigned index = statement.scope;; index = builder.entry.scopes[index].parent) {
    const Scope &scope = builder.entry.scopes[index];
    if (auto found = scope.labels.find(name); found != scope.labels.end())
      return notes.targets.emplace_back(found->second);
    if (!index)
      refuse(fmt::format("unknown label '{}'", name));
  }
}

unsigned Decoder::label() { return findLabel(next().name); }

std::vector<unsigned> Decoder::labels() {
  const auto &lists = builder.entry.scopes[statement.scope].branchTargets;
  auto found = lists.find(next().name);
  if (found == lists.end())
    refuse("unknown list of labels");
  for (std::string_view name : found->second)
    findLabel(name);
  return notes.targets;
}

std::vector<uint32_t> Decoder::watchedIds(const Term &list) const {
  std::vector<uint32_t> ids;
  for (const Term &item : list.items)
    if (item.kind == Term::Register)
      ids.push_back(builder.watchedIds[item.value]);
  return ids;
}

void Decoder::finish() const {
  if (!modifiers.empty())
    refuse(fmt::format("unknown modifier .{}", modifiers[0]));
  if (!atEnd())
    refuse("too many operands");
}

uint64_t uniform(const Warp &warp, Reg reg, Mask lanes) {
  uint64_t value = warp.value(reg, std::countr_zero(lanes));
  forLanes(lanes, [&](unsigned lane) {
    if (warp.value(reg, lane) != value)
      fail(Status::IllegalInstruction, "divergence: an operand differs in lane {}", lane);
  });
  return value;
}

void requireFullWarp(Mask lanes) {
  if (lanes != AllLanes)
    fail(Status::IllegalInstruction, "divergence: only lanes {:#010x} execute it", lanes);
}

static void decodeStatement(KernelBuilder &builder, const Statement &statement) {
  Decoder decoder(builder, statement);
  ActionPtr action;
  for (auto family :
       {decodeMove, decodeConvert, decodeMemory, decodeControl, decodeMatrix, decodeAsync})
    if (!action)
      action = family(decoder);
  if (!action) {
    Type type = decoder.type();
    action = type.isFloat() ? decodeFloat(decoder, type) : decodeInteger(decoder, type);
  }
  if (!action)
    decoder.refuse("unknown instruction");
  decoder.finish();
  Instruction &instruction = decoder.instruction;
  instruction.action = std::move(action);
  if (isPlainCopy(statement))
    instruction.role = Role::Copy;
  if (instruction.role != Role::AsyncMatrix)
    decoder.notes.watched = builder.watchedUses(statement);
  instruction.watched = !decoder.notes.watched.empty();
  builder.kernel.instructions.push_back(std::move(instruction));
  builder.kernel.notes.push_back(std::move(decoder.notes));
}

std::shared_ptr<Kernel> decodeKernel(const ModuleSyntax &module, const EntrySyntax &entry,
                                     std::shared_ptr<const std::string> source,
                                     const std::map<std::string_view, uint64_t> &globals) {
  if (entry.statements.size() >= MaxInstructions)
    fail(Status::InvalidPtx, "kernel {} has {} instructions or more", entry.name, MaxInstructions);
  auto kernel = std::make_shared<Kernel>();
  kernel->name = entry.name;
  kernel->source = std::move(source);
  kernel->target = module.target;
  KernelBuilder builder(module, entry, *kernel, globals);
  for (const Statement &statement : entry.statements)
    decodeStatement(builder, statement);
  decodeStatement(builder, {"ret"});
  analyzeControlFlow(*kernel);
  return kernel;
}

} // namespace ptxsim
