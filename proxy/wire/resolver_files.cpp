#include "proxy/wire/resolver_files.hpp"

#include <algorithm>
#include <cstring>
#include <span>

#include "proxy/core/limits.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

std::vector<std::string_view> words_before_comment(std::string_view line) {
  const auto is_visible = [](char c) { return c > ' ' && c <= '~'; };
  line = line.substr(0, line.find_first_of("#;"));
  std::vector<std::string_view> words;
  for (auto at = line.begin(); at != line.end();) {
    const auto end = std::find_if(at, line.end(), [](char c) { return c >= '\0' && c <= ' '; });
    if (at != end && std::all_of(at, end, is_visible)) words.emplace_back(at, end);
    at = end == line.end() ? end : end + 1;
  }
  return words;
}

std::vector<Hostname> search_domains_in(std::span<const std::string_view> words) {
  std::vector<Hostname> domains;
  for (const auto word : words) {
    auto domain = Hostname::parse(word);
    if (domain && domains.size() < limits::search_domains) add_once(domains, std::move(*domain));
  }
  return domains;
}

// `std::string::find` would stop at every space, and a sandbox's every look-up comes here.
std::size_t find_in_hosts(std::string_view hosts, std::string_view word, std::size_t from) {
  const void* found = ::memmem(hosts.data() + from, hosts.size() - from, word.data(), word.size());
  if (found == nullptr) return std::string::npos;
  return static_cast<std::size_t>(static_cast<const char*>(found) - hosts.data());
}

}  // namespace

ResolverFiles ResolverFiles::parse(std::string_view resolv_conf, std::string_view hosts_file) {
  ResolverFiles files;
  for (const auto line : split(resolv_conf, '\n')) {
    const auto words = words_before_comment(line);
    if (words.size() >= 2 && words[0] == "nameserver" &&
        IpAddress::parse(words[1].substr(0, words[1].find('%')))) {
      files.servers.emplace_back(words[1]);
    }
    // The last such line counts.
    if (words.size() >= 2 && (words[0] == "search" || words[0] == "domain")) {
      files.search = search_domains_in(
          std::span(words).subspan(1, words[0] == "domain" ? 1 : words.size() - 1));
    }
  }
  for (const auto line : split(hosts_file, '\n')) {
    const auto words = words_before_comment(line);
    if (words.size() < 2) continue;
    for (const auto word : words) files.hosts.append(to_lower(word)).push_back(' ');
    files.hosts.push_back('\n');
  }
  return files;
}

std::vector<IpAddress> ResolverFiles::addresses_of(std::string_view name) const {
  const std::string word = fmt::format(" {} ", name);
  std::vector<IpAddress> addresses;
  for (auto at = find_in_hosts(hosts, word, 0); at != std::string::npos;
       at = find_in_hosts(hosts, word, at + 1)) {
    const auto line_before = hosts.rfind('\n', at);
    const auto line =
        std::string_view(hosts).substr(line_before == std::string::npos ? 0 : line_before + 1);
    const auto address = IpAddress::parse(line.substr(0, line.find(' ')));
    if (address) add_once(addresses, *address);
  }
  return addresses;
}

std::optional<Hostname> completed_by(const Hostname& name, const Hostname& domain) {
  auto full = Hostname::parse(name.to_string() + "." + domain.to_string());
  if (!full) return std::nullopt;
  return std::move(*full);
}

}  // namespace postern
