// The small JSON documents beside a review and a private git directory.
#pragma once

#include "proxy/core/encoding.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/json.hpp"
#include "sandbox-glue/view/paths.hpp"

namespace postern {

// Percent-encoded, since a path need not be UTF-8.
template <>
struct JsonCodec<view::Path> {
  static json::value encode(const view::Path& path) {
    return to_json(percent_encode(path.native()));
  }
  static Result<view::Path> decode(const json::value& value) {
    auto bytes = percent_decode(from_json<std::string>(value).value_or(""));
    if (!bytes.starts_with('/')) return fail("expected an absolute path");
    return view::Path(std::move(bytes));
  }
};

namespace view {

template <class Record>
Result<Record> read_record(const Path& file) {
  auto text = read_file(file, std::size_t{1} << 30U);
  auto document = text ? parse_json(*text) : pass(text);
  if (document && json_member(*document, "version") != Record().version) {
    return fail("{} has a format version that this Postern does not read", shown(file));
  }
  auto record = document ? from_json<Record>(*document) : pass(document);
  if (!record) return fail("cannot use {}: {}", shown(file), record.error().message);
  return record;
}

template <class Record>
Result<> write_record(const Path& file, const Record& record) {
  return replace_file(file, write_json(to_json(record)) + "\n");
}

}  // namespace view
}  // namespace postern
