#include "proxy/policy/sets/deny_list.hpp"

#include <array>

#include "proxy/core/lists.hpp"
#include "proxy/core/names/destination.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/sets/name_order.hpp"

namespace postern {
namespace {

// A hosts file that takes the place of the system's starts with these, and does not mean to block
// them.
constexpr auto usual_hosts_entries = std::to_array<std::string_view>({
    "localhost",     "localhost.localdomain",
    "localhost4",    "localhost4.localdomain4",
    "localhost6",    "localhost6.localdomain6",
    "local",         "broadcasthost",
    "ip6-localhost", "ip6-loopback",
    "ip6-localnet",  "ip6-mcastprefix",
    "ip6-allnodes",  "ip6-allrouters",
    "ip6-allhosts",  "0.0.0.0",
    "127.0.0.1",     "::",
    "::1",
});

constexpr bool is_list_blank(char c) {
  return c == ' ' || c == '\t';
}

std::string_view take_list_word(std::string_view& line) {
  while (!line.empty() && is_list_blank(line.front())) line.remove_prefix(1);
  std::size_t size = 0;
  while (size < line.size() && !is_list_blank(line[size])) ++size;
  const auto word = line.substr(0, size);
  line.remove_prefix(size);
  return word;
}

// It ends with LF, CRLF or CR.
std::string_view take_list_line(std::string_view& text) {
  std::size_t size = 0;
  while (size < text.size() && text[size] != '\n' && text[size] != '\r') ++size;
  const auto line = text.substr(0, size);
  text.remove_prefix(size);
  if (text.starts_with('\r')) text.remove_prefix(1);
  if (text.starts_with('\n')) text.remove_prefix(1);
  return line;
}

// `example.com##.banner` hides a part of a page, and is no host with a comment.
bool is_adblock_line(std::string_view line) {
  const auto word = take_list_word(line);
  if (word.starts_with('#')) return false;
  return word.starts_with('!') || word.starts_with('|') || word.starts_with("@@") ||
         word.starts_with("[Adblock") || word.contains("##") || word.contains("#@") ||
         word.contains("#?#") || word.contains("#$#") || word.contains("#%#");
}

Result<std::string> parse_listed_host(std::string_view word) {
  // Lists for other programs spell out in these ways that the names below count too.
  const bool marked = word.starts_with("*.") || word.starts_with('.');
  if (marked) word.remove_prefix(word.find('.') + 1);
  auto name = Hostname::parse(word);
  if (name) return name->to_string();
  if (const auto address = IpAddress::parse(word); address && !marked) return address->to_string();
  return pass(name);
}

// Adds each of its hosts to `hosts`, with a space after it.
Result<> read_list_line(std::string_view line, std::string& hosts) {
  if (is_adblock_line(line)) {
    return fail("this is Adblock syntax; use the list's edition in hosts format or as plain names");
  }
  line = split_once(line, '#').first;
  const auto first = take_list_word(line);
  auto word = take_list_word(line);
  if (word.empty()) {
    if (first.empty() || first == "0.0.0.0") return {};
    auto host = parse_listed_host(first);
    if (!host) return pass(host);
    append_all(hosts, {*host, " "});
    return {};
  }
  // macOS's own file has `fe80::1%lo0`.
  if (!IpAddress::parse(split_once(first, '%').first)) {
    return fail("'{}' is no address, and more follows; write one name, or an address and names",
                printable(first, 80));
  }
  for (; !word.empty(); word = take_list_word(line)) {
    auto host = parse_listed_host(word);
    if (!host) return pass(host);
    if (!is_among(usual_hosts_entries, *host)) append_all(hosts, {*host, " "});
  }
  return {};
}

}  // namespace

Result<std::string> parse_deny_list(std::string_view text, std::string_view file) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") || text.contains('\0')) {
    return fail("{}: this is not UTF-8 text; unpack it, or save it as UTF-8", file);
  }
  std::string as_written;
  for (std::size_t number = 1; !text.empty(); ++number) {
    // Files that were joined have a mark each.
    const auto read = read_list_line(without_byte_order_mark(take_list_line(text)), as_written);
    if (!read) return fail("{}:{}: {}", file, number, read.error().message);
    if (as_written.size() > max_deny_list_bytes) {
      return fail("{}: the hosts of one list may take {} MiB; split it", file,
                  max_deny_list_bytes >> 20U);
    }
  }
  auto names = split(as_written, ' ');
  names.pop_back();
  put_in_name_order(names);
  std::string hosts;
  hosts.reserve(as_written.size());
  for (const auto name : names) append_all(hosts, {name, " "});
  return hosts;
}

}  // namespace postern
