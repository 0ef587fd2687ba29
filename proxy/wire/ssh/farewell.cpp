#include "proxy/wire/ssh/farewell.hpp"

#include "proxy/core/text.hpp"
#include "proxy/wire/byte_reader.hpp"

namespace postern {

std::string ssh_farewell(std::string_view text) {
  constexpr char disconnect = 1;
  constexpr std::uint32_t host_not_allowed_to_connect = 1;
  constexpr std::size_t block_bytes = 8;
  text = trim(text);
  std::string payload(1, disconnect);
  append_number(host_not_allowed_to_connect, 4, payload);
  append_number(text.size(), 4, payload);
  payload += text;
  append_number(0, 4, payload);  // no language
  const auto padding = (2 * block_bytes) - ((payload.size() + 5) % block_bytes);
  std::string bytes = "SSH-2.0-Postern\r\n";
  append_number(1 + payload.size() + padding, 4, bytes);
  append_number(padding, 1, bytes);
  return bytes.append(payload).append(padding, '\0');
}

}  // namespace postern
