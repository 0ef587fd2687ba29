#include "target.hpp"
#include "wire/socks5_dialogue.hpp"

void postern::fuzz(std::string_view input) {
  if (const auto destination = speak_socks5(input).destination) {
    const auto again = Destination::parse(destination->to_string());
    ensure(again && *again == *destination, "a destination is one that CONNECT could name too");
  }
  const Secret password("sesame");
  if (speak_socks5(input, &password).destination) {
    ensure(input.contains("\x06sesame"), "nobody gets past without the password");
  }
}
