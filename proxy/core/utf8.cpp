#include "proxy/core/utf8.hpp"

#include <algorithm>

#include <openssl/asn1.h>

namespace postern {

std::optional<char32_t> take_code_point(std::string_view& text) {
  unsigned long code = 0;
  const int length = UTF8_getc(reinterpret_cast<const unsigned char*>(text.data()),
                               static_cast<int>(std::min<std::size_t>(text.size(), 4)), &code);
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  if (length <= 0 || surrogate || code > 0x10ffff) return std::nullopt;
  text.remove_prefix(static_cast<std::size_t>(length));
  return static_cast<char32_t>(code);
}

}  // namespace postern
