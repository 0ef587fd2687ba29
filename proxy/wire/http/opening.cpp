// Tells protocols apart by a connection's first bytes. More input never changes an answer.
#include <algorithm>

#include "proxy/wire/http/http1.hpp"
#include "proxy/wire/http/http1_head.hpp"

namespace postern {
namespace {

// A target that is still going on after this many bytes is taken to be HTTP's.
constexpr std::size_t window_bytes = 512;

Opening if_it_starts(std::string_view input, std::string_view prefix, Opening opening) {
  if (input.starts_with(prefix)) return opening;
  return prefix.starts_with(input) ? Opening::need_more : Opening::other;
}

// Other text protocols also open with a word and a space, but go on with no path and no version.
Opening recognise_request_line(std::string_view line) {
  line = line.substr(0, window_bytes);
  const bool window_full = line.size() == window_bytes;
  const auto method_end = std::ranges::find_if_not(line, http1::is_token_char);
  if (method_end == line.end()) return window_full ? Opening::other : Opening::need_more;
  if (method_end == line.begin() || *method_end != ' ') return Opening::other;

  const std::string_view rest(method_end + 1, line.end());
  if (rest.starts_with('/')) return Opening::http1;
  const auto target_end = std::ranges::find_if(rest, [](unsigned char c) { return c <= ' '; });
  const auto opening = if_it_starts({target_end, rest.end()}, " HTTP/", Opening::http1);
  return opening == Opening::need_more && window_full ? Opening::http1 : opening;
}

}  // namespace

Opening recognise_opening(std::string_view input) {
  if (input.starts_with('\x05')) return Opening::socks5;
  if (input.starts_with('\x16')) return if_it_starts(input, "\x16\x03", Opening::tls);
  const auto preface = if_it_starts(input, "PRI * HTTP/2.0\r\n", Opening::http2);
  if (preface != Opening::other) return preface;

  for (std::size_t skipped = 0; skipped < http1::empty_lines_before_head; ++skipped) {
    if (input == "\r") return Opening::need_more;
    if (input.starts_with(http1::line_end)) input.remove_prefix(http1::line_end.size());
  }
  return recognise_request_line(input);
}

}  // namespace postern
