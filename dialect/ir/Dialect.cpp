// Registers the dialect and holds the code that TableGen writes for its ops.
#include "dialect/Ops.h"
#include "dialect/ir/Attention.h"
#include "dialect/ir/Decoding.h"

using namespace mlir;

#include "dialect/Dialect.cpp.inc"
#include "dialect/Enums.cpp.inc"
#include "dialect/Interfaces.cpp.inc"
#define GET_OP_CLASSES
#include "dialect/Ops.cpp.inc"

namespace nc {

void NcDialect::initialize() {
  addScheduleAttribute();
  addOperations<
#define GET_OP_LIST
#include "dialect/Ops.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dialect/Decoding.cpp.inc"
      >();
}

Operation *NcDialect::materializeConstant(OpBuilder &builder, Attribute value, Type type,
                                          Location loc) {
  return ConstantOp::create(builder, loc, cast<ElementsAttr>(value));
}

OpFoldResult ConstantOp::fold(FoldAdaptor adaptor) { return getValue(); }

std::optional<double> splatValue(Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  auto dense = constant ? dyn_cast<SplatElementsAttr>(constant.getValue()) : nullptr;
  if (!dense)
    return std::nullopt;
  if (dense.getElementType().isF32())
    return dense.getSplatValue<float>();
  if (dense.getElementType().isInteger(1))
    return dense.getSplatValue<bool>();
  return dense.getSplatValue<int32_t>();
}

} // namespace nc
