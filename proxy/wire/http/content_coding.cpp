#include "proxy/wire/http/content_coding.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

// An unknown word could name a compression, so only the known ones pass.
bool is_mere_label(std::string_view item) {
  static constexpr auto words = std::to_array<std::string_view>(
      {"identity", "none",   "null",        "undefined", "false",    "raw",       "binary",
       "7bit",     "8bit",   "plain",       "text",      "json",     "chunked",   "aws-chunked",
       "amz-1.0",  "utf-8",  "utf8",        "ascii",     "us-ascii", "latin1",    "latin-1",
       "cp1252",   "gbk",    "gb2312",      "gb18030",   "big5",     "shift_jis", "euc-jp",
       "euc-kr",   "koi8-r", "uncompressed"});
  static constexpr auto starts = std::to_array<std::string_view>(
      {"iso-8859-", "windows-125", "charset=", "text/", "application/", "image/"});
  auto label = to_lower(item);
  std::erase(label, '"');
  return std::ranges::find(words, label) != words.end() ||
         std::ranges::any_of(starts, [&label](auto start) { return label.starts_with(start); });
}

}  // namespace

std::optional<Coding> coding_named(std::string_view name) {
  if (equals_ignoring_case(name, "gzip") || equals_ignoring_case(name, "x-gzip")) {
    return Coding::gzip;
  }
  if (equals_ignoring_case(name, "deflate")) return Coding::deflate;
  if (equals_ignoring_case(name, "br")) return Coding::brotli;
  if (equals_ignoring_case(name, "zstd")) return Coding::zstd;
  return std::nullopt;
}

Result<std::vector<Coding>> codings_of_reply(const Fields& fields) {
  std::vector<Coding> codings;
  for (const auto item : fields.items("content-encoding")) {
    const auto coding = coding_named(item);
    if (!coding && is_mere_label(item)) continue;
    if (!coding || codings.size() == limits::reply_codings) {
      return fail("only gzip, deflate, br and zstd can be read, and at most {} over each other",
                  limits::reply_codings);
    }
    codings.insert(codings.begin(), *coding);
  }
  return codings;
}

}  // namespace postern
