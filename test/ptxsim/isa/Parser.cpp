#include "test/ptxsim/isa/Syntax.h"
#include "test/ptxsim/machine/Fault.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <unordered_map>

namespace ptxsim {
namespace {

bool isDigit(char c) { return c >= '0' && c <= '9'; }
bool isWordCharacter(char c) {
  return isDigit(c) || ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || c == '$' || c == '%';
}

class Parser {
public:
  explicit Parser(std::string_view text) : text(text) { next(); }

  ModuleSyntax module() {
    ModuleSyntax result;
    header(result);
    while (!token.empty()) {
      if (token == ".file" || token == ".pragma") {
        skipLine();
      } else if (accept(".section")) {
        while (!token.empty() && next() != "}") {
        }
      } else {
        bool external = accept(".extern");
        if (!accept(".visible"))
          accept(".weak");
        if (accept(".entry")) {
          result.entries.push_back(kernel());
        } else if (token == ".func") {
          refuse("device functions are not simulated; inline them");
        } else {
          result.variables.push_back(variable());
          result.variables.back().external = external;
          expect(";");
        }
      }
    }
    return result;
  }

private:
  struct Names {
    struct Range {
      uint64_t count;
      uint8_t bits;
    };
    std::unordered_map<std::string_view, Range> ranges;
    std::unordered_map<std::string_view, unsigned> registers;
  };

  [[noreturn]] void refuse(const std::string &why) const {
    fail(Status::InvalidPtx, "line {}: {}", line, why);
  }

  void skipBlanks() {
    while (position < text.size()) {
      std::string_view rest = text.substr(position);
      size_t length = 1;
      if (rest.starts_with("//"))
        length = std::min(rest.find('\n'), rest.size());
      else if (rest.starts_with("/*"))
        length = std::min(rest.find("*/"), rest.size() - 2) + 2;
      else if (rest[0] != ' ' && rest[0] != '\t' && rest[0] != '\n' && rest[0] != '\r')
        return;
      line += std::count(rest.begin(), rest.begin() + length, '\n');
      position += length;
    }
  }

  /// Returns the token that it leaves behind.
  std::string_view next() {
    std::string_view previous = token;
    skipBlanks();
    std::string_view rest = text.substr(position);
    size_t length = std::min<size_t>(1, rest.size());
    if (rest.starts_with('"')) {
      length = std::min(rest.find('"', 1), rest.size() - 1) + 1;
    } else if (length && (rest[0] == '.' || isWordCharacter(rest[0]))) {
      // An opcode keeps its modifiers; a directive ends at the next dot.
      while (length < rest.size()) {
        if (isWordCharacter(rest[length]) || (rest[length] == '.' && rest[0] != '.'))
          ++length;
        else if (rest.substr(length).starts_with("::"))
          length += 2;
        else
          break;
      }
    }
    token = rest.substr(0, length);
    position += length;
    return previous;
  }

  void skipLine() {
    for (unsigned start = line; line == start && !token.empty();)
      next();
  }
  bool accept(std::string_view word) { return token == word && (next(), true); }
  void expect(std::string_view word) {
    if (!accept(word))
      refuse(fmt::format("expected '{}', found '{}'", word, token));
  }

  uint64_t digits(std::string_view word, int base) const {
    uint64_t value = 0;
    auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value, base);
    if (error != std::errc() || end != word.data() + word.size())
      refuse(fmt::format("expected a number, found '{}'", word));
    return value;
  }

  Term number() {
    bool minus = accept("-");
    std::string_view word = next();
    int prefix = word.size() > 2 && word[0] == '0' ? word[1] | 32 : 0;
    if (prefix == 'f')
      return {Term::Single, false, digits(word.substr(2), 16) ^ uint64_t{minus} << 31};
    if (prefix == 'd')
      return {Term::Double, false, digits(word.substr(2), 16) ^ uint64_t{minus} << 63};
    if (word.find('.') != word.npos) {
      double value = std::strtod(std::string(word).c_str(), nullptr);
      return {Term::Double, false, std::bit_cast<uint64_t>(minus ? -value : value)};
    }
    if (word.ends_with('U'))
      word.remove_suffix(1);
    uint64_t value = prefix == 'x'   ? digits(word.substr(2), 16)
                     : prefix == 'b' ? digits(word.substr(2), 2)
                                     : digits(word, word.starts_with('0') ? 8 : 10);
    return {Term::Integer, false, minus ? -value : value};
  }

  void header(ModuleSyntax &result) {
    expect(".version");
    std::string_view version = next();
    size_t dot = version.find('.');
    result.version = digits(version.substr(0, dot), 10) * 10 + digits(version.substr(dot + 1), 10);
    expect(".target");
    std::string_view target = next();
    if (!target.starts_with("sm_"))
      refuse(fmt::format("unknown target '{}'", target));
    result.archSpecific = target.ends_with('a');
    result.target = digits(target.substr(3, target.size() - 3 - result.archSpecific), 10);
    if (accept(","))
      expect("debug");
    expect(".address_size");
    expect("64");
  }

  uint8_t typeBits() {
    std::string_view word = next();
    if (word == ".pred")
      return 1;
    if (word == ".f16x2")
      return 32;
    if (word.size() > 2 && std::string_view("busf").find(word[1]) != word.npos)
      for (int bits : {8, 16, 32, 64})
        if (word.substr(2) == std::to_string(bits))
          return bits;
    refuse(fmt::format("unknown type '{}'", word));
  }

  Variable variable() {
    Variable result;
    if (accept(".shared"))
      result.space = Space::Shared;
    else if (accept(".local"))
      result.space = Space::Local;
    else if (accept(".param"))
      result.space = Space::Param;
    else if (!accept(".global") && !accept(".const"))
      refuse(fmt::format("unknown directive '{}'", token));
    if (accept(".align"))
      result.alignment = number().value;
    uint64_t element = typeBits() / 8;
    result.alignment = std::max(result.alignment, element);
    // What follows `.ptr` describes the pointee.
    if (accept(".ptr")) {
      accept(".global");
      if (accept(".align"))
        number();
    }
    result.name = next();
    result.bytes = element;
    while (accept("[")) {
      result.bytes *= token == "]" ? 0 : number().value;
      expect("]");
    }
    if (accept("=")) {
      bool braces = accept("{");
      do {
        uint64_t value = number().value;
        result.initial.append(reinterpret_cast<const char *>(&value), element);
      } while (braces && accept(","));
      if (braces)
        expect("}");
      result.bytes = std::max<uint64_t>(result.bytes, result.initial.size());
    }
    return result;
  }

  EntrySyntax kernel() {
    entry = {};
    entry.name = next();
    if (accept("(")) {
      while (!accept(")")) {
        entry.variables.push_back(variable());
        accept(",");
      }
    }
    while (token != "{") {
      if (token == ".pragma") {
        skipLine();
        continue;
      }
      if (token != ".maxntid" && token != ".reqntid" && token != ".minnctapersm" &&
          token != ".maxnreg")
        refuse(fmt::format("unknown directive '{}'", token));
      std::vector<unsigned> &values = entry.directives[next()];
      do
        values.push_back(number().value);
      while (accept(","));
    }
    body(0);
    return std::move(entry);
  }

  void body(unsigned parent) {
    if (names.size() == 64)
      refuse("braces are nested more than 64 deep");
    expect("{");
    unsigned scope = entry.scopes.size();
    entry.scopes.push_back({parent});
    names.emplace_back();
    while (!accept("}")) {
      if (token.empty()) {
        refuse("the text ends inside a kernel");
      } else if (token == "{") {
        body(scope);
      } else if (token == ".loc") {
        skipLine();
      } else if (accept(".pragma")) {
        next();
      } else if (accept(".reg")) {
        declareRegisters();
      } else if (token[0] == '.') {
        entry.variables.push_back(variable());
      } else if (!accept(";")) {
        statement(scope);
      }
    }
    names.pop_back();
  }

  void declareRegisters() {
    uint8_t bits = typeBits();
    do {
      std::string_view name = next();
      if (accept("<")) {
        names.back().ranges[name] = {number().value, bits};
        expect(">");
      } else {
        names.back().registers[name] = entry.registerBits.size();
        entry.registerBits.push_back(bits);
      }
    } while (accept(","));
  }

  std::optional<unsigned> findRegister(std::string_view name) {
    size_t stem = name.find_last_not_of("0123456789") + 1;
    for (auto scope = names.rbegin(); scope != names.rend(); ++scope) {
      if (auto known = scope->registers.find(name); known != scope->registers.end())
        return known->second;
      auto range = scope->ranges.find(name.substr(0, stem));
      if (range != scope->ranges.end() && stem < name.size() &&
          digits(name.substr(stem), 10) < range->second.count) {
        entry.registerBits.push_back(range->second.bits);
        return scope->registers[name] = entry.registerBits.size() - 1;
      }
    }
    return std::nullopt;
  }

  void statement(unsigned scope) {
    Statement result{.line = line, .scope = scope};
    if (accept("@"))
      result.guard = atom();
    result.opcode = next();
    if (accept(":")) {
      if (!accept(".branchtargets")) {
        entry.scopes[scope].labels[result.opcode] = entry.statements.size();
        return;
      }
      do
        entry.scopes[scope].branchTargets[result.opcode].push_back(next());
      while (accept(","));
      return;
    }
    if (token != ";") {
      do
        result.operands.push_back(operand());
      while (accept(","));
    }
    expect(";");
    entry.statements.push_back(std::move(result));
  }

  uint64_t offset() { return accept("+") || token == "-" ? number().value : 0; }

  Term atom() {
    if (token.empty() || token == "-" || isDigit(token[0]))
      return number();
    if (accept("_"))
      return {Term::Sink};
    bool negated = accept("!");
    std::string_view name = next();
    if (std::optional<unsigned> known = findRegister(name))
      return {Term::Register, negated, *known, name};
    return {Term::Symbol, negated, offset(), name};
  }

  Term list() {
    Term result{Term::List};
    expect("{");
    do
      result.items.push_back(atom());
    while (accept(","));
    expect("}");
    return result;
  }

  Term operand() {
    if (token == "{")
      return list();
    if (accept("[")) {
      Term result{.kind = Term::Address, .items = {atom()}};
      result.value = offset();
      if (accept(","))
        result.items.push_back(list());
      expect("]");
      return result;
    }
    Term first = atom();
    return accept("|") ? Term{.kind = Term::Pair, .items = {first, atom()}} : first;
  }

  std::string_view text, token;
  size_t position = 0;
  unsigned line = 1;
  EntrySyntax entry;
  std::vector<Names> names;
};

} // namespace

ModuleSyntax parseModule(std::string_view text) { return Parser(text).module(); }

} // namespace ptxsim
