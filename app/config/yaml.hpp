// YAML as a plain tree with line numbers. Only yaml.cpp sees the library.
#pragma once

#include <cstdint>
#include <memory>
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
  std::string text;
  std::vector<YamlNode> children;
  int key_line = 1;
  bool quoted = false;     // a scalar that is text, whatever it looks like
  std::uint16_t file = 0;  // which of its reader's files it is from
  // What an earlier layer has under the same key. Only who reads a key knows whether it is a list.
  std::shared_ptr<const YamlNode> beneath;

  // The value under that key, or null.
  const YamlNode* find(std::string_view name) const;
  YamlNode* find(std::string_view name);
};

struct YamlError {
  int line;
  std::string message;
};

// PowerShell and Notepad save UTF-16. Text that fails to convert is left for its NULs to be
// reported.
std::string as_utf8(std::string_view text);

// One document, with aliases and `<<` expanded and no key given twice. A value that starts with
// `*.`, `**` or `*/` needs no quotes, though YAML would take it for an alias. The tree
// takes about `most_bytes` at most.
std::expected<YamlNode, YamlError> parse_yaml(std::string_view text, std::size_t most_bytes);

}  // namespace postern
