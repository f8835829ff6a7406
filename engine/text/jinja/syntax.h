// The tree of a parsed template.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/text/jinja/value.h"

namespace hearth::jinja {

struct Expression {
  enum Kind : uint8_t {
    kLiteral,
    kName,
    kList,
    kTuple,
    kDict,       // key, value, key, value...
    kAttribute,  // object.name
    kItem,       // object[key]
    kSlice,      // object[start:stop:step]
    kCall,       // callee(arguments...)
    kFilter,     // value | name(arguments...)
    kTest,       // value is name(arguments...)
    kSpread,     // *list, among arguments
    kNot,
    kAnd,
    kOr,
    kBinary,       // left name right
    kCompare,      // Each operand against the next, by the operators in `labels`.
    kConditional,  // value if condition else other
  };

  Kind kind = kLiteral;
  std::string name;
  std::vector<Expression> operands;
  std::vector<std::string> labels;  // In calls, the keywords of the last operands.
  Value literal;
  int height = 1;
};

struct Statement;
using Block = std::vector<Statement>;

// The variable that holds a block's text while the block's filters run. No template can spell this
// name.
inline constexpr std::string_view kBlockTextName = "(block)";

struct Statement {
  enum Kind : uint8_t {
    kOutput,  // expressions[0]. If there is a block, the expression filters the block's text.
    kIf,      // A condition for each block, except for a final else block.
    kFor,     // names in expressions[0] if expressions[1]; the body, then the else.
    // names = expressions[0], or name.attribute = expressions[0]. Takes a block as kOutput does.
    kSet,
    kMacro,  // name(names), with the defaults of all of them in `expressions`.
    kBreak,
    kContinue,
  };

  Kind kind = kOutput;
  int line = 0;
  std::string name;  // Of the macro, or of the attribute that is set.
  std::vector<std::string> names;
  std::vector<Expression> expressions;
  std::vector<Block> blocks;
};

}  // namespace hearth::jinja
