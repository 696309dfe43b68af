#include "dialect/ir/Schedule.h"

#include "dialect/Attributes.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

#define GET_ATTRDEF_CLASSES
#include "dialect/Schedule.cpp.inc"

namespace nc {

void NcDialect::addScheduleAttribute() { addAttributes<ScheduleAttr>(); }

ScheduleAttr scheduleOf(func::FuncOp kernel) {
  return kernel->getAttrOfType<ScheduleAttr>(attr::Schedule);
}

Attribute ScheduleAttr::lookup(StringRef key) const {
  for (NamedAttribute setting : getSettings())
    if (setting.getName() == key)
      return setting.getValue();
  return nullptr;
}

Attribute ScheduleAttr::parse(AsmParser &parser, Type) {
  Builder &builder = parser.getBuilder();
  StringRef kind;
  if (parser.parseLess() || parser.parseKeyword(&kind))
    return nullptr;
  NamedAttrList settings;
  while (succeeded(parser.parseOptionalComma())) {
    SMLoc start = parser.getCurrentLocation();
    StringRef key;
    StringRef word;
    int64_t number = 0;
    if (parser.parseKeyword(&key) || parser.parseEqual())
      return nullptr;
    if (settings.get(key)) {
      parser.emitError(start, "a schedule may set ") << key << " only once";
      return nullptr;
    }
    if (succeeded(parser.parseOptionalKeyword(&word)))
      settings.append(key, builder.getStringAttr(word));
    else if (succeeded(parser.parseInteger(number)))
      settings.append(key, builder.getI64IntegerAttr(number));
    else
      return nullptr;
  }
  if (parser.parseGreater())
    return nullptr;
  return get(builder.getContext(), builder.getStringAttr(kind), settings);
}

void ScheduleAttr::print(AsmPrinter &printer) const {
  printer << "<" << getKind().getValue();
  for (NamedAttribute setting : getSettings()) {
    printer << ", " << setting.getName().getValue() << " = ";
    if (auto word = llvm::dyn_cast<StringAttr>(setting.getValue()))
      printer << word.getValue();
    else
      printer << llvm::cast<IntegerAttr>(setting.getValue()).getInt();
  }
  printer << ">";
}

} // namespace nc
