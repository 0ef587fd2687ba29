// YAML as a plain tree with line numbers. Only yaml.cpp sees the library.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "proxy/core/result.hpp"

namespace postern {

struct YamlNode {
  enum class Kind { empty, scalar, list, map };

  Kind kind = Kind::empty;
  int line = 1;
  std::string key;  // under which it stands; a list's items have the list's
  int key_line = 1;
  std::string text;
  std::vector<YamlNode> children;
  bool quoted = false;  // a scalar that is text, whatever it looks like

  // The value under that key, or null.
  const YamlNode* find(std::string_view name) const;
};

struct YamlError {
  int line;
  std::string message;
};

// One document, with aliases and `<<` expanded and no key given twice. A value that starts with
// `*.`, `**` or `*/` needs no quotes, though YAML would take it for an alias. The tree
// takes about `most_bytes` at most.
std::expected<YamlNode, YamlError> parse_yaml(std::string_view text, std::size_t most_bytes);

}  // namespace postern
