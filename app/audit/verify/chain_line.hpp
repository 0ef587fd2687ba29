// The parts of a line that make the chain. The writer always puts them in the same places, so they
// are found with no JSON parser.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "app/audit/verify/verify.hpp"
#include "broker/audit/line_reader.hpp"

struct evp_md_st;
struct evp_md_ctx_st;

namespace postern {

using HexHash = std::array<char, 64>;

inline std::string_view text_of(const HexHash& hash) {
  return {hash.data(), hash.size()};
}

class LineHasher {
 public:
  LineHasher();
  HexHash operator()(std::string_view line) const;

 private:
  std::shared_ptr<evp_md_st> algorithm_;
  std::shared_ptr<evp_md_ctx_st> context_;
};

struct ChainLine {
  // What every line of the stream starts with.
  static std::string opening(std::string_view stream);
  static std::optional<ChainLine> parse(std::string_view line, std::string_view opening);

  std::uint64_t seq;
  std::string_view event_onward;  // the event's name, its closing quote, and the rest
  std::string_view prev;
};

// A line that does not continue the chain.
struct ChainBreak {
  std::string line;
  std::string_view opening;
  std::uint64_t expected_seq;
  std::string_view expected_prev;
};

struct BreakDiagnosis {
  FaultKind kind;
  bool blames_line_before;
  std::string message;
};

// Reads on in the file to tell what was done to it.
BreakDiagnosis diagnose(const ChainBreak& broken, LineReader& rest);

}  // namespace postern
