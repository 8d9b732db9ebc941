#include <cctype>

#include "base/text.hpp"
#include "diagnostics/trace_file.hpp"
#include "graph/graph.hpp"

namespace oarlock {
namespace detail {
namespace {

std::string without_quotes(const std::string& text) { return text.substr(1, text.size() - 2); }

// Graphviz reads entities, such as &lt;, even in a plain label.
bool starts_entity(std::string_view text) {
  const auto is_in_name = [](unsigned char letter) {
    return std::isalnum(letter) || letter == '#';
  };
  const auto end = std::find_if_not(text.begin() + 1, text.end(), is_in_name);
  return text[0] == '&' && end != text.end() && *end == ';';
}

// For inside a quoted label. base::quoted cuts it and spells out control characters, and json_text
// mends what is not UTF-8, which leaves three escapes to translate.
std::string dot_text(std::string_view text) {
  const std::string json = without_quotes(json_text(without_quotes(base::quoted(text))));
  std::string result;
  for (std::string_view left = json; !left.empty();) {
    if (left[0] == '\\') {
      result += left.starts_with("\\u0022")   ? "\\\""
                : left.starts_with("\\u005c") ? "\\\\"
                                              : "\xef\xbf\xbd";
      left.remove_prefix(6);
    } else {
      result += left[0] == '&' && starts_entity(left) ? "&amp;" : left.substr(0, 1);
      left.remove_prefix(1);
    }
  }
  return result;
}

std::string dot_node(const Operation& operation, const std::string* own_graph) {
  const Origin& origin = operation.origin;
  std::string label = dot_text(origin.operation);
  if (origin.graph.get() != own_graph) label += "\\nin " + dot_text(*origin.graph);
  if (origin.where.file != nullptr) {
    const std::string_view path = origin.where.file;
    label +=
        base::format("\\n{}:{}", dot_text(path.substr(path.rfind('/') + 1)), origin.where.line);
  }
  return base::format("n{} [label=\"{}\"];\n", origin.number, label);
}

}  // namespace
}  // namespace detail

std::string Graph::dot() const {
  using namespace detail;
  const GraphState& graph = *state_;
  const Operations& operations = graph.script.operations;
  std::string text = base::format(
      "digraph {{\n  label=\"{}\";\n  labelloc=t;\n  node [shape=box, style=rounded];\n",
      dot_text(*graph.name));
  for (const Operation& operation : operations)
    text += "  " + dot_node(operation, graph.name.get());
  std::size_t pieces = 0;
  for (const ReplayStep& step : graph.timetable(/*traced=*/false).steps) {
    if (step.origin == &operations[step.first].origin) continue;
    ++pieces;
    text += base::format(
        "  subgraph cluster_{0} {{\n    label=\"vendor graph {0}\";\n    style=dashed;\n   ",
        pieces);
    for (OperationIndex index = step.first; index < step.end; ++index) {
      text += base::format(" n{};", index + 1);
    }
    text += "\n  }\n";
  }
  for (OperationIndex index = 0; index < operations.size(); ++index) {
    for (const OperationIndex earlier : graph.precedence.edges(index)) {
      text += base::format("  n{} -> n{};\n", earlier + 1, index + 1);
    }
  }
  return text + "}\n";
}

}  // namespace oarlock
