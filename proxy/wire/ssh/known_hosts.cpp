#include "proxy/wire/ssh/known_hosts.hpp"

#include <algorithm>
#include <array>
#include <set>

#include <openssl/evp.h>
#include <openssl/hmac.h>

#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/wire/byte_reader.hpp"

namespace postern {
namespace {

struct KnownHostsLine {
  std::string_view marker;
  std::string_view names;
  std::string key;
};

std::string_view take_blank_separated(std::string_view& line) {
  line = trim(line);
  const auto field = line.substr(0, line.find_first_of(" \t"));
  line.remove_prefix(field.size());
  return field;
}

std::optional<KnownHostsLine> read_known_hosts_line(std::string_view line) {
  KnownHostsLine read{.names = take_blank_separated(line)};
  if (read.names.starts_with('#')) return std::nullopt;
  if (read.names.starts_with('@'))
    read.marker = std::exchange(read.names, take_blank_separated(line));
  const auto type = take_blank_separated(line);
  const auto key = take_blank_separated(line);
  if (type.empty() || key.size() > limits::secret_bytes || type_of_ssh_key(key) != type) {
    return std::nullopt;
  }
  read.key = to_base64(from_base64(key).value());
  return read;
}

// `|1|SALT|DIGEST`.
bool is_hash_of_name(std::string_view hashed, std::string_view name) {
  const auto [salt_text, digest_text] = split_once(hashed.substr(3), '|');
  const auto salt = from_base64(salt_text);
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  return salt &&
         HMAC(EVP_sha1(), salt->data(), static_cast<int>(salt->size()),
              reinterpret_cast<const unsigned char*>(name.data()), name.size(), digest.data(),
              &size) != nullptr &&
         from_base64(digest_text) == std::string(digest.begin(), digest.begin() + size);
}

// Only `*` and `?` are special: `fnmatch` would read the brackets of `[host]:port` as a set.
bool fits_host_pattern(std::string_view pattern, std::string_view name) {
  std::size_t at = 0;
  std::optional<std::pair<std::size_t, std::size_t>> after_star;
  for (std::size_t in_name = 0; in_name < name.size();) {
    if (at < pattern.size() && pattern[at] == '*') {
      after_star = {++at, in_name};
    } else if (at < pattern.size() &&
               (pattern[at] == '?' || to_lower(pattern[at]) == name[in_name])) {
      ++at;
      ++in_name;
    } else if (after_star) {
      at = after_star->first;
      in_name = ++after_star->second;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', at) == std::string_view::npos;
}

bool lists_host_name(std::string_view names, std::string_view name) {
  if (names.starts_with("|1|")) return is_hash_of_name(names, name);
  bool listed = false;
  for (const auto pattern : split(names, ',')) {
    if (pattern.starts_with('!') && fits_host_pattern(pattern.substr(1), name)) return false;
    listed = listed || fits_host_pattern(pattern, name);
  }
  return listed;
}

KnownHostKeys keys_under_name(std::string_view known_hosts, std::string_view name) {
  std::vector<std::string> listed;
  std::set<std::string> revoked;  // for every host, whichever the line names
  for (const auto text : split(known_hosts, '\n')) {
    auto line = read_known_hosts_line(text);
    if (!line) continue;
    if (line->marker == "@revoked") {
      revoked.insert(std::move(line->key));
    } else if (line->marker.empty() && listed.size() < limits::ssh_host_keys &&
               lists_host_name(line->names, name)) {
      add_once(listed, line->key);
    }
  }
  KnownHostKeys keys;
  for (auto& key : listed)
    (revoked.contains(key) ? keys.revoked : keys.trusted).push_back(std::move(key));
  return keys;
}

}  // namespace

KnownHostKeys find_host_keys(std::string_view known_hosts, const Destination& destination) {
  known_hosts = without_byte_order_mark(known_hosts);
  const auto name = destination.host.to_string();
  if (destination.port != usual_ssh_port) {
    auto keys = keys_under_name(known_hosts, fmt::format("[{}]:{}", name, destination.port));
    if (!keys.trusted.empty() || !keys.revoked.empty()) return keys;
  }
  return keys_under_name(known_hosts, name);
}

bool is_known_hosts_line(std::string_view line) {
  const auto read = read_known_hosts_line(line);
  return read && read->marker.empty() && !trim(line).contains('\n');
}

std::string type_of_ssh_key(std::string_view base64) {
  const auto bytes = from_base64(base64).value_or("");
  ByteReader reader(bytes);
  const auto type = reader.counted(4);
  return reader.has_more() ? std::string(type) : "";
}

std::string fingerprint_of_ssh_key(std::string_view base64) {
  auto digest = to_base64(sha256(from_base64(base64).value_or("")));
  std::erase(digest, '=');
  return "SHA256:" + digest;
}

}  // namespace postern
