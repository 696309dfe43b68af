// PTX text as a tree. Names of registers are resolved; instructions are not yet understood.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace ptxsim {

struct Term {
  enum Kind : uint8_t { Register, Integer, Single, Double, Symbol, Sink, List, Pair, Address };
  Kind kind = Integer;
  bool negated = false;
  /// A register's number, a constant's bits, or the offset from a symbol or an address's base.
  uint64_t value = 0;
  std::string_view name;
  /// Of an address: the base, and perhaps a list of coordinates.
  std::vector<Term> items;
};

struct Statement {
  /// With its modifiers, such as "ld.global.f32".
  std::string_view opcode;
  std::optional<Term> guard;
  std::vector<Term> operands;
  unsigned line = 0;
  unsigned scope = 0;
};

enum class Space : uint8_t { Generic, Global, Shared, Local, Param };

struct Variable {
  std::string_view name;
  Space space = Space::Global;
  uint64_t bytes = 0;
  uint64_t alignment = 1;
  bool external = false;
  std::string initial;
};

/// A pair of braces.
struct Scope {
  unsigned parent = 0;
  std::map<std::string_view, unsigned> labels;
  std::map<std::string_view, std::vector<std::string_view>> branchTargets;
};

struct EntrySyntax {
  std::string_view name;
  /// Parameters in order, and what the body declares.
  std::vector<Variable> variables;
  /// Such as ".maxntid".
  std::map<std::string_view, std::vector<unsigned>> directives;
  /// The width of each register that is used; 1 for a predicate.
  std::vector<uint8_t> registerBits;
  std::vector<Scope> scopes;
  std::vector<Statement> statements;
};

struct ModuleSyntax {
  /// 87 for ".version 8.7".
  unsigned version = 0;
  /// 90 for "sm_90" and "sm_90a".
  unsigned target = 0;
  bool archSpecific = false;
  std::vector<Variable> variables;
  std::vector<EntrySyntax> entries;
};

/// The result points into `text`.
ModuleSyntax parseModule(std::string_view text);

} // namespace ptxsim
