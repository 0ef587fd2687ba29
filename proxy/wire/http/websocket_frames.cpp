#include "proxy/wire/http/websocket_frames.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "proxy/wire/byte_reader.hpp"

namespace postern {
namespace {

constexpr std::uint8_t final_bit = 0x80;
constexpr std::uint8_t reserved_bits = 0x70;
constexpr std::uint8_t control_bit = 0x08;
constexpr std::uint8_t opcode_bits = 0x0f;
constexpr std::uint8_t masked_bit = 0x80;
constexpr std::uint8_t length_bits = 0x7f;
constexpr std::uint8_t length_in_two_bytes = 126;
constexpr std::uint8_t length_in_eight_bytes = 127;
constexpr std::size_t masking_key_bytes = 4;

std::uint8_t octet_at(std::string_view bytes, std::size_t at) {
  return static_cast<std::uint8_t>(bytes[at]);
}

std::size_t long_length_bytes(std::string_view header) {
  const auto length = octet_at(header, 1) & length_bits;
  if (length == length_in_two_bytes) return 2;
  return length == length_in_eight_bytes ? 8 : 0;
}

bool is_masked_frame(std::string_view header) {
  return (octet_at(header, 1) & masked_bit) != 0;
}

bool is_whole_frame_header(std::string_view header) {
  return header.size() >= 2 &&
         header.size() ==
             2 + long_length_bytes(header) + (is_masked_frame(header) ? masking_key_bytes : 0);
}

std::uint64_t payload_length(std::string_view header) {
  if (long_length_bytes(header) == 0) return octet_at(header, 1) & length_bits;
  std::uint64_t length = 0;
  for (const char byte : header.substr(2, long_length_bytes(header))) {
    length = length << 8U | static_cast<std::uint8_t>(byte);
  }
  return length;
}

}  // namespace

Result<std::optional<FrameReader::Part>> FrameReader::next(std::string_view& input) {
  const bool begins = left_ == 0;
  if (begins) {
    if (!in_header_) header_.clear();
    while (!is_whole_frame_header(header_)) {
      in_header_ = !header_.empty();
      if (input.empty()) return std::nullopt;
      header_ += input.front();
      input.remove_prefix(1);
    }
    in_header_ = false;
    if (auto begun = begin_frame(); !begun) return pass(begun);
  }
  const auto payload = input.substr(0, std::min<std::uint64_t>(left_, input.size()));
  input.remove_prefix(payload.size());
  left_ -= payload.size();
  const auto first = octet_at(header_, 0);
  return Part{.header = begins ? std::string_view(header_) : "",
              .payload = payload,
              .opcode = static_cast<Opcode>(first & opcode_bits),
              .frame_bytes = frame_bytes_,
              .is_control = (first & control_bit) != 0,
              .in_last_frame = (first & final_bit) != 0,
              .ends_frame = left_ == 0};
}

Result<> FrameReader::begin_frame() {
  const auto first = octet_at(header_, 0);
  if ((first & reserved_bits) != 0) return fail("it uses an extension");
  if (is_masked_frame(header_) != (sender_ == Sender::client)) {
    return fail("it is {}scrambled", sender_ == Sender::client ? "not " : "");
  }
  left_ = frame_bytes_ = payload_length(header_);
  if (left_ >> 63U != 0) return fail("its length is out of range");
  const bool last = (first & final_bit) != 0;
  if ((first & control_bit) != 0) {
    if (!last || left_ >= length_in_two_bytes) return fail("it is too long");
    return {};
  }
  if (in_message_ != ((first & opcode_bits) == 0)) return fail("it is out of order");
  in_message_ = !last;
  return {};
}

void FrameReader::unmask(const Part& part, std::string& plain) const {
  // In blocks of a fixed size, which compilers turn into vector instructions.
  std::array<char, 16> key{};
  const auto offset = frame_bytes_ - left_ - part.payload.size();
  for (std::size_t at = 0; at < key.size(); ++at) {
    key[at] = header_[header_.size() - masking_key_bytes + (offset + at) % masking_key_bytes];
  }
  plain.assign(part.payload);
  plain.resize((plain.size() + key.size() - 1) / key.size() * key.size());
  for (char* block = plain.data(); block != plain.data() + plain.size(); block += key.size()) {
    std::ranges::transform(key, std::string_view(block, key.size()), block, std::bit_xor<char>());
  }
  plain.resize(part.payload.size());
}

void write_frame_header(Opcode opcode, bool last, std::uint64_t length, std::string& out) {
  out += static_cast<char>(std::to_underlying(opcode) | (last ? final_bit : 0));
  if (length < length_in_two_bytes) {
    out += static_cast<char>(length);
    return;
  }
  const bool fits_two = length >> 16U == 0;
  out += static_cast<char>(fits_two ? length_in_two_bytes : length_in_eight_bytes);
  append_number(length, fits_two ? 2 : 8, out);
}

}  // namespace postern
