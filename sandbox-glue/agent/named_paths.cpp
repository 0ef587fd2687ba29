#include "sandbox-glue/agent/named_paths.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"

namespace postern::view {
namespace {

constexpr std::size_t most_named_paths = 256;
constexpr int deepest_quoting = 3;
constexpr auto keys_of_commands =
    std::to_array<std::string_view>({"command", "args", "cwd", "notify", "headersHelper"});

void add_path_of_word(std::string_view word, const Environment& variables,
                      std::vector<NamedPath>& paths) {
  if (word.starts_with('-') || is_variable_name(split_once(word, '=').first)) {
    word = split_once(word, '=').second;
  }
  const auto head = word.substr(0, word.find(word.starts_with("${") ? '}' : '/'));
  std::string variable;
  if (head == "~") variable = "HOME";
  if (head.starts_with('$'))
    variable = split_once(head.substr(head.starts_with("${") ? 2 : 1), ':').first;
  std::string text(word);
  if (!variable.empty()) {
    const std::size_t length =
        std::min(head.size() + (head.starts_with("${") ? 1 : 0), text.size());
    const std::string value = value_of(variables, variable);
    if (value.empty()) return;
    text.replace(0, length, value);
  }
  if (text.starts_with('/') && !text.contains('\0') && paths.size() < most_named_paths) {
    add_once(paths, {tidy(text), std::move(variable)});
  }
}

void add_paths_of_command(std::string_view command, const Environment& variables, int depth,
                          std::vector<NamedPath>& paths) {
  std::string word;
  bool is_output = false;
  const auto finish_word = [&] {
    if (word.empty()) return;
    if (!std::exchange(is_output, false)) add_path_of_word(word, variables, paths);
    // As in `sh -c '…'`.
    if (depth < deepest_quoting && word.contains(' ')) {
      add_paths_of_command(word, variables, depth + 1, paths);
    }
    word.clear();
  };
  char quote = 0;
  for (std::size_t at = 0; at < command.size(); ++at) {
    const char c = command[at];
    if (c == '\\' && quote != '\'' && at + 1 < command.size()) {
      word += command[++at];
    } else if (c == quote || (quote == 0 && (c == '"' || c == '\''))) {
      quote = quote == 0 ? c : '\0';
    } else if (c == '\n' || (quote == 0 && std::string_view(" \t\r;|&()<>`,").contains(c))) {
      finish_word();
      quote = 0;
      is_output = is_output || c == '>';
    } else {
      word += c;
    }
  }
  finish_word();
}

void add_paths_of_value(const json::value& value, bool is_command, const Environment& variables,
                        std::vector<NamedPath>& paths) {
  if (const auto* text = value.if_string(); text != nullptr && is_command) {
    add_path_of_word(text->subview(), variables, paths);  // an argument needs no quotes
    add_paths_of_command(text->subview(), variables, 0, paths);
  } else if (value.is_array()) {
    for (const auto& item : value.get_array())
      add_paths_of_value(item, is_command, variables, paths);
  } else if (value.is_object()) {
    for (const auto& entry : value.get_object()) {
      const std::string_view key = entry.key();
      add_paths_of_value(entry.value(), is_among(keys_of_commands, key), variables, paths);
    }
  }
}

}  // namespace

std::vector<NamedPath> paths_in_command(std::string_view command, const Environment& variables) {
  std::vector<NamedPath> paths;
  add_paths_of_command(command, variables, 0, paths);
  return paths;
}

std::vector<NamedPath> paths_in_document(const json::object& document,
                                         const Environment& variables) {
  std::vector<NamedPath> paths;
  add_paths_of_value(document, false, variables, paths);
  return paths;
}

}  // namespace postern::view
