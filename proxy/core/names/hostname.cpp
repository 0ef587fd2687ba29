#include "proxy/core/names/hostname.hpp"

#include <idn2.h>

#include <algorithm>

#include "proxy/core/c_ptr.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr std::size_t max_name_bytes = 253;
constexpr std::size_t max_label_bytes = 63;
constexpr std::size_t max_unicode_bytes = 4 * max_name_bytes;

Result<std::string> to_ascii(std::string_view name) {
  if (std::ranges::all_of(name, [](unsigned char c) { return c < 0x80; })) return to_lower(name);
  if (name.size() > max_unicode_bytes) return fail("it is too long");
  if (name.contains('\0')) return fail("it contains '\\x00'");
  char* converted = nullptr;
  const int status = idn2_to_ascii_8z(std::string(name).c_str(), &converted,
                                      IDN2_NONTRANSITIONAL | IDN2_NFC_INPUT);
  const CPtr<char, idn2_free> owned(converted);
  if (status != IDN2_OK) return fail("{}", idn2_strerror(status));
  return to_lower(converted);
}

// Resolvers read a name that ends in a number as decimal, octal or hex IPv4.
bool is_number(std::string_view label) {
  if (label.starts_with("0x")) {
    return label.find_first_not_of("0123456789abcdef", 2) == std::string_view::npos;
  }
  return std::ranges::all_of(label, is_digit);
}

Result<std::string> canonical(std::string_view untrusted) {
  auto name = to_ascii(untrusted);
  if (!name) return name;
  if (name->ends_with('.')) name->pop_back();
  if (name->empty()) return fail("it is empty");
  if (name->size() > max_name_bytes) return fail("it is too long");
  for (const char c : *name) {
    if (!is_alnum(c) && c != '-' && c != '_' && c != '.') {
      return fail("it contains '{}'", printable({&c, 1}));
    }
  }
  const auto labels = split(*name, '.');
  for (const auto label : labels) {
    if (label.empty()) return fail("it has an empty label");
    if (label.size() > max_label_bytes) return fail("a label is too long");
  }
  if (is_number(labels.back())) {
    return fail("it ends in a number; write an IPv4 address as four decimal numbers");
  }
  return name;
}

}  // namespace

Result<Hostname> Hostname::parse(std::string_view untrusted) {
  auto name = canonical(untrusted);
  if (!name) {
    return fail("'{}' is not a host name: {}", printable(untrusted, max_name_bytes),
                name.error().message);
  }
  return Hostname(std::move(*name));
}

}  // namespace postern
