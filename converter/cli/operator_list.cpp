#include "converter/cli/operator_list.h"

#include <map>
#include <sstream>

namespace hearth {

std::string OperatorList(const OperatorSet& operators) {
  // The importer takes these apart.
  std::map<std::string, std::string> rows = {
      {"Constant", "1 | "},
      {"If", "1 | "},
      {"Loop", "1 | "},
      {"Scan",
       "9 | num_scan_inputs; scan_input_axes; scan_input_directions; scan_output_axes; "
       "scan_output_directions"}};
  for (const auto& [name, operation] : operators.operations()) {
    if (name.starts_with("hearth.")) continue;
    std::string attributes;
    std::istringstream words{std::string(operation.spec->attributes)};
    for (std::string word; words >> word;) {
      attributes += attributes.empty() ? "" : "; ";
      for (const char letter : word) {
        if (letter == '|' && !attributes.ends_with(' ')) attributes += " or ";
        if (letter == '=') attributes += ": ";
        if (letter != '|' && letter != '=' && letter != '!') attributes += letter;
      }
    }
    rows[name] = fmt::format("{} | {}", operation.spec->since, attributes);
  }
  std::string table = "| Operator | From opset | Attributes |\n|---|---|---|\n";
  for (const auto& [name, row] : rows) table += fmt::format("| `{}` | {} |\n", name, row);
  return table;
}

}  // namespace hearth
