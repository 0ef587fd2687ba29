// Lists of hosts as people write them, and as Squid reads them from a file.
#include <algorithm>
#include <array>

#include "app/authoring/import_formats.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

struct ListedItem {
  std::string text;
  bool denied = false;
  bool in_url = false;  // only a comma or a semicolon parts it from a URL's path
};

std::string_view without_listed_scheme(std::string_view entry) {
  const auto scheme = entry.find("://");
  return scheme == std::string_view::npos ? entry : entry.substr(scheme + 3);
}

bool has_listed_path(std::string_view entry) {
  entry = without_listed_scheme(entry);
  if (entry.ends_with('/')) entry.remove_suffix(1);
  return entry.find_first_of("/?") != std::string_view::npos;
}

std::string_view without_listed_quotes(std::string_view text) {
  const bool quoted = text.size() >= 2 && text.front() == text.back() &&
                      std::string_view("\"'`").contains(text.front());
  return quoted ? text.substr(1, text.size() - 2) : text;
}

std::vector<ListedItem> listed_items(std::string_view line) {
  auto spaced = replace_all(line.substr(0, line.find('#')), "\u00a0", " ");
  std::ranges::replace(spaced, '\t', ' ');
  std::vector<ListedItem> items;
  bool denied = false;
  for (auto word : split(spaced, ' ')) {
    if (word.starts_with("//")) break;
    if (items.empty() && (word == "-" || (word == "*" && trim(spaced) != "*"))) continue;
    // It starts a comment in some lists, and parts hosts in others.
    if (word.starts_with(';') && word.find_first_not_of(';') != word.npos) items.push_back({";"});
    if (word == ";" && !trim(spaced).ends_with(';')) items.push_back({";"});
    bool in_url = false;
    while (!word.empty()) {
      const auto end = std::min(word.find_first_of(",;"), word.size());
      auto text = without_listed_quotes(word.substr(0, end));
      word.remove_prefix(std::min(end + 1, word.size()));
      denied = denied || text.starts_with('!');
      if (text.starts_with('!')) text.remove_prefix(1);
      if (text.empty()) continue;
      items.push_back({std::string(text), std::exchange(denied, false), in_url});
      in_url = in_url || has_listed_path(text);
    }
  }
  return items;
}

// Whether it is meant as a host, however badly. A name with no dot needs a scheme or a port.
bool is_meant_as_host(const ListedItem& item) {
  const std::string_view text = item.text;
  if (item.in_url || item.denied || text == "*" || text == "localhost" || text.contains("://")) {
    return true;
  }
  const auto host = text.substr(0, text.find('/'));
  const bool is_ascii = printable(host) == host;
  if (host.starts_with('-') || (is_ascii && !is_alnum_or("*.-_:[]", host))) return false;
  const auto last = host.find_last_not_of(".:");
  return last != host.npos && host.substr(0, last).find_first_of(".:") != host.npos;
}

bool speaks_of_denial(const ListedItem& item) {
  constexpr auto stems =
      std::to_array<std::string_view>({"deny", "denied", "block", "blacklist", "disallow", "forbid",
                                       "except", "exclude", "reject"});
  const auto word = to_lower(item.text);
  return item.denied || word == "not" || word == "never" || word.starts_with("||") ||
         (!is_meant_as_host(item) &&
          std::ranges::any_of(stems, [&word](auto stem) { return word.contains(stem); }));
}

class ListImport {
 public:
  void take(std::size_t number, std::string_view line) {
    const auto items = listed_items(line);
    if (items.empty()) return;
    const auto origin = fmt::format("line {}", number);
    const auto shown = fmt::format("{} '{}'", origin, printable(trim(line), 80));
    const auto is_address = [](const ListedItem& item) {
      return IpAddress::parse(item.text).has_value();
    };
    const auto& first = items.front().text;
    if (items.size() > 1 && is_address(items.front()) && !line.contains(',') &&
        std::none_of(items.begin() + 1, items.end(), is_address)) {
      ++other_lines_;
      const auto note = shown + ": it may be a line of a hosts file; put commas between hosts";
      const bool blocks = first == "0.0.0.0" || first == "127.0.0.1" || first.starts_with("::");
      return blocks ? builder_.cannot_restrict(note) : builder_.left_out(note);
    }
    if (std::ranges::all_of(items, is_meant_as_host)) {
      ++host_lines_;
      for (const ListedItem& item : items) add(item, origin);
      return;
    }
    ++other_lines_;
    if (std::ranges::any_of(items, speaks_of_denial)) {
      builder_.cannot_restrict(shown + ": it may deny something; write `!` before each such host");
    } else if (first == "acl") {
      builder_.left_out(shown +
                        ": `http_access` decides what an ACL means; list its domains alone");
    } else {
      builder_.left_out(shown +
                        (items.size() == 1
                             ? ": it is no host; a name with no dot needs a port, as in wiki:80"
                             : ": it has more than hosts; start a comment with `#`"));
    }
  }

  Result<ImportedPolicy> finish() {
    auto imported = builder_.finish();
    if (!imported || other_lines_ <= host_lines_) return imported;
    return fail("it is not a list of hosts:\n  {}", join(first_of(imported->left_out), "\n  "));
  }

 private:
  static std::vector<std::string> first_of(std::vector<std::string> notes) {
    notes.resize(std::min<std::size_t>(notes.size(), 5));
    return notes;
  }

  void add(const ListedItem& item, const std::string& origin) {
    if (item.in_url && !item.denied) {
      return builder_.left_out(fmt::format("{} '{}': it may be part of the URL before it", origin,
                                           printable(item.text, 200)));
    }
    std::string host = item.text;
    for (const auto& [scheme, port] :
         {std::pair("https://", https_port), std::pair("http://", http_port)}) {
      if (!to_lower(host).starts_with(scheme)) continue;
      host.erase(0, std::string_view(scheme).size());
      if (host.ends_with('/')) host.pop_back();
      const auto parsed = HostPattern::parse(host);
      if (parsed && !parsed->port && !item.denied) host += fmt::format(":{}", port);
    }
    const auto list = item.denied ? RuleList::deny : RuleList::allow;
    // As in Squid, a leading dot stands for the name and for all below it.
    if (host.starts_with('.')) {
      const auto name = host.substr(1);
      if (HostPattern::parse("*" + host) && (item.denied || !is_top_level(name))) {
        builder_.add({list, origin, name});
      }
      host.insert(0, "*");
    }
    builder_.add({list, origin, host});
  }

  ImportBuilder builder_;
  std::size_t host_lines_ = 0;
  std::size_t other_lines_ = 0;
};

}  // namespace

Result<ImportedPolicy> import_domain_list(std::string_view text) {
  ListImport list;
  const auto lines =
      replace_all(replace_all(without_byte_order_mark(text), "\r\n", "\n"), "\r", "\n");
  std::size_t number = 0;
  for (const auto line : split(lines, '\n')) list.take(++number, line);
  return list.finish();
}

}  // namespace postern
