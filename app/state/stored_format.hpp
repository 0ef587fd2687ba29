// Every JSON document that Postern stores has a `version`.
#pragma once

#include <unistd.h>

#include <filesystem>

#include "proxy/core/files.hpp"
#include "proxy/core/json.hpp"
#include "proxy/core/secret.hpp"

namespace postern {

inline Result<> check_version(const json::value& document, std::uint64_t known) {
  const json::value* given =
      document.is_object() ? document.get_object().if_contains("version") : nullptr;
  const auto version = from_json<std::uint64_t>(given != nullptr ? *given : json::value());
  if (!version) return fail("it has no format version");
  if (*version == known) return {};
  return fail("it has format version {}, and this Postern reads version {}", *version, known);
}

template <class Document>
Result<Document> parse_versioned(std::string_view text, std::uint64_t known) {
  auto document = parse_json(text);
  if (!document) return pass(document);
  if (auto checked = check_version(*document, known); !checked) return pass(checked);
  return from_json<Document>(*document);
}

template <class Document>
Result<Document> read_versioned(const std::filesystem::path& path, std::uint64_t known) {
  auto text = read_file(path);
  if (!text) return pass(text);
  return parse_versioned<Document>(*text, known);
}

// A missing file gives the default, whose `version` is the one that is known.
template <class Document>
Result<Document> read_or_default(const std::filesystem::path& path) {
  if (::access(path.c_str(), F_OK) != 0 && errno == ENOENT) return Document();
  auto text = read_file(path);
  if (!text) return pass(text);
  auto document = parse_versioned<Document>(*text, Document().version);
  if (!document) return fail("cannot use {}: {}", path.native(), document.error().message);
  return document;
}

template <class Document>
Result<> write_document(const std::filesystem::path& path, const Document& document) {
  return replace_file(path, write_json(to_json(document)) + "\n");
}

// Whether the sealing key is the one that the stored secrets were sealed with. One file alone may
// be damaged, so any that opens speaks for the key.
struct KeyTrial {
  bool fits = false;
  std::optional<Error> misfit;

  void note(const std::filesystem::path& file, const Result<Secret>& opened) {
    fits = fits || opened.has_value();
    if (!opened) misfit = fail("cannot open {}: {}", file.native(), opened.error().message).error();
  }
};

}  // namespace postern
