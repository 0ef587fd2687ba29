#include "app/audit/verify/chain_line.hpp"

#include <charconv>

#include <openssl/evp.h>

#include "proxy/audit/record.hpp"
#include "proxy/core/ensure.hpp"

namespace postern {
namespace {

constexpr std::string_view chain_prev_start = R"(,"prev":")";
constexpr std::string_view chain_line_end = R"("})";
constexpr std::size_t chain_hash_size = std::tuple_size_v<HexHash>;

BreakDiagnosis edited_record(std::uint64_t seq, bool is_line_before) {
  return {FaultKind::edited, is_line_before, fmt::format("record {} has been edited", seq)};
}

BreakDiagnosis inserted_line(std::uint64_t after, bool is_line_before) {
  return {FaultKind::inserted, is_line_before,
          fmt::format("this line has been inserted after record {}", after)};
}

// The number is right and `prev` is not: either that field or the record before has been changed.
BreakDiagnosis diagnose_link(const ChainBreak& broken, const std::optional<ChainLine>& next) {
  const auto seq = broken.expected_seq;
  if (next && next->seq == seq && next->prev == broken.expected_prev)
    return inserted_line(seq - 1, false);
  std::string mended = broken.line;
  mended.replace(mended.size() - chain_line_end.size() - chain_hash_size, chain_hash_size,
                 broken.expected_prev);
  const bool own_fault = seq == 1 || (next && next->prev == text_of(LineHasher()(mended)));
  return own_fault ? edited_record(seq, false) : edited_record(seq - 1, true);
}

BreakDiagnosis diagnose_leap(const ChainBreak& broken, std::uint64_t found_seq, LineReader& rest) {
  const auto seq = broken.expected_seq;
  while (const auto line = rest.next()) {
    const auto later = ChainLine::parse(*line, broken.opening);
    if (!later || later->seq != seq) continue;
    return {FaultKind::reordered, false,
            fmt::format("record {} belongs here, and comes later in the file", seq)};
  }
  return {FaultKind::removed, false,
          found_seq == seq + 1 ? fmt::format("record {} has been removed before this line", seq)
                               : fmt::format("records {} to {} have been removed before this line",
                                             seq, found_seq - 1)};
}

}  // namespace

LineHasher::LineHasher()
    : algorithm_(EVP_MD_fetch(nullptr, "SHA256", nullptr), EVP_MD_free),
      context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {}

HexHash LineHasher::operator()(std::string_view line) const {
  std::array<unsigned char, chain_hash_size / 2> digest{};
  ensure(EVP_DigestInit_ex2(context_.get(), algorithm_.get(), nullptr) == 1 &&
             EVP_DigestUpdate(context_.get(), line.data(), line.size()) == 1 &&
             EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr) == 1,
         "OpenSSL has SHA-256");
  constexpr const char* digits = "0123456789abcdef";
  HexHash hash{};
  char* out = hash.data();
  for (const unsigned char byte : digest) {
    *out++ = digits[byte >> 4U];
    *out++ = digits[byte & 15U];
  }
  return hash;
}

std::string ChainLine::opening(std::string_view stream) {
  return fmt::format(R"({{"v":{},"stream":"{}","seq":)", audit_format_version, stream);
}

std::optional<ChainLine> ChainLine::parse(std::string_view line, std::string_view opening) {
  constexpr std::string_view before_event = R"(,"time":"2026-03-01T10:00:00.123Z","event":")";
  constexpr auto ending = chain_prev_start.size() + chain_hash_size + chain_line_end.size();
  if (!line.starts_with(opening) || !line.ends_with(chain_line_end) ||
      line.size() < opening.size() + ending ||
      !line.substr(line.size() - ending).starts_with(chain_prev_start)) {
    return std::nullopt;
  }
  ChainLine parts{.prev =
                      line.substr(line.size() - ending + chain_prev_start.size(), chain_hash_size)};
  const auto number =
      std::from_chars(line.data() + opening.size(), line.data() + line.size(), parts.seq);
  const auto event_at = static_cast<std::size_t>(number.ptr - line.data()) + before_event.size();
  if (number.ec != std::errc{} || event_at > line.size()) return std::nullopt;
  parts.event_onward = line.substr(event_at);
  return parts;
}

BreakDiagnosis diagnose(const ChainBreak& broken, LineReader& rest) {
  const auto seq = broken.expected_seq;
  const auto found = ChainLine::parse(broken.line, broken.opening);
  const auto next_offset = rest.offset();
  const std::string next_line(rest.next().value_or(""));
  const auto next = ChainLine::parse(next_line, broken.opening);
  const bool expected_follows = next && next->seq == seq;

  if (!found) return expected_follows ? inserted_line(seq - 1, false) : edited_record(seq, false);
  if (found->seq == seq) return diagnose_link(broken, next);
  if (found->prev == broken.expected_prev) {
    return expected_follows ? inserted_line(seq - 1, false) : edited_record(seq, false);
  }
  if (found->seq > seq) {
    rest.seek(next_offset);
    return diagnose_leap(broken, found->seq, rest);
  }
  // Of two lines with one number, the genuine is the one that the next is chained to.
  const bool this_is_genuine = expected_follows && found->seq + 1 == seq &&
                               next->prev != broken.expected_prev &&
                               next->prev == text_of(LineHasher()(broken.line));
  return this_is_genuine ? inserted_line(seq - 2, true) : inserted_line(seq - 1, false);
}

}  // namespace postern
