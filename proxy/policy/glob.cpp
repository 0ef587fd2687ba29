// A pattern is a row of stretches with `**` between them, and a stretch a row of literals with `*`
// between them. The earliest place for each leaves most for the rest, so nothing is tried twice,
// and most of a long text is passed over by `memmem`.
#include "proxy/policy/glob.hpp"

#include <algorithm>
#include <cstring>

namespace postern {
namespace {

constexpr auto nowhere = std::string_view::npos;

enum class StretchEnd { anywhere, with_text };

// `find` stops at each first byte, which in a path is often a slash.
std::size_t find_literal(std::string_view text, std::string_view literal, std::size_t from) {
  if (from + literal.size() > text.size()) return nowhere;
  if (literal.empty()) return from;
  const void* found =
      ::memmem(text.data() + from, text.size() - from, literal.data(), literal.size());
  return found == nullptr ? nowhere
                          : static_cast<std::size_t>(static_cast<const char*>(found) - text.data());
}

// The earliest end of a stretch that starts at `at`.
std::size_t end_of_stretch(std::string_view stretch, std::string_view text, std::size_t at,
                           StretchEnd end) {
  auto star = stretch.find('*');
  if (!text.substr(at).starts_with(stretch.substr(0, star))) return nowhere;
  at += std::min(star, stretch.size());
  while (star != nowhere) {
    stretch.remove_prefix(star + 1);
    star = stretch.find('*');
    const auto literal = stretch.substr(0, star);
    const auto segment_end = std::min(text.find('/', at), text.size());
    if (star == nowhere && end == StretchEnd::with_text) {
      at = std::max(at + literal.size(), text.size()) - literal.size();
    }
    at = find_literal(text.substr(0, segment_end + literal.size()), literal, at);
    if (at > segment_end) return nowhere;
    at += literal.size();
  }
  return end == StretchEnd::anywhere || at == text.size() ? at : nowhere;
}

std::string_view longest_literal(std::string_view stretch) {
  std::string_view longest;
  for (std::size_t at = 0; at < stretch.size();) {
    const auto literal = stretch.substr(at, stretch.find('*', at) - at);
    if (literal.size() > longest.size()) longest = literal;
    at += literal.size() + 1;
  }
  return longest;
}

// No match of the stretch that includes or ends at `at` starts before this, or before `from`.
std::size_t earliest_start(std::string_view stretch, std::string_view text, std::size_t from,
                           std::size_t at) {
  for (auto slashes = std::ranges::count(stretch, '/'); at > from; --at) {
    if (text[at - 1] == '/' && slashes-- == 0) break;
  }
  return at;
}

// The earliest end of a stretch that starts at `from` or later, and with a literal.
std::size_t find_stretch(std::string_view stretch, std::string_view text, std::size_t from,
                         StretchEnd end) {
  const auto first = stretch.substr(0, stretch.find('*'));
  if (first.size() == stretch.size()) {
    if (end == StretchEnd::with_text) {
      return text.substr(from).ends_with(stretch) ? text.size() : nowhere;
    }
    const auto at = find_literal(text, stretch, from);
    return at == nowhere ? nowhere : at + stretch.size();
  }
  if (end == StretchEnd::with_text) {
    if (!text.ends_with(stretch.substr(stretch.rfind('*') + 1))) return nowhere;
    from = earliest_start(stretch, text, from, text.size());
  }
  const auto rarest = longest_literal(stretch);
  for (std::size_t seen = nowhere; from < text.size();) {
    if (seen == nowhere || seen < from) {
      seen = find_literal(text, rarest, from);
      if (seen == nowhere) break;
      from = earliest_start(stretch, text, from, seen);
    }
    const auto at = find_literal(text, first, from);
    if (at == nowhere) break;
    if (const auto found = end_of_stretch(stretch, text, at, end); found != nowhere) return found;
    // The star after `first` has tried the rest of this segment.
    from = first.contains('/') ? at + 1 : text.find('/', at);
  }
  return nowhere;
}

}  // namespace

bool glob_matches(std::string_view pattern, std::string_view text) {
  auto gap = pattern.find("**");
  const auto end = [&gap] { return gap == nowhere ? StretchEnd::with_text : StretchEnd::anywhere; };
  auto at = end_of_stretch(pattern.substr(0, gap), text, 0, end());
  while (at != nowhere && gap != nowhere) {
    const bool shares_slash = gap > 0 && pattern.substr(gap - 1).starts_with("/**/");
    pattern.remove_prefix(std::min(pattern.find_first_not_of('*', gap), pattern.size()));
    gap = pattern.find("**");
    at = find_stretch(pattern.substr(0, gap), text, shares_slash ? at - 1 : at, end());
  }
  return at != nowhere;
}

}  // namespace postern
