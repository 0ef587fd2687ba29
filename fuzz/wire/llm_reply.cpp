// Input: the size of the pieces, then the body of a model's reply.
#include "proxy/core/json.hpp"
#include "proxy/wire/llm/reply_reader.hpp"
#include "proxy/wire/llm/tally.hpp"
#include "target.hpp"

namespace postern {
namespace {

TokenTally tally_of(std::string_view body, std::size_t piece_bytes) {
  TokenTally tally;
  LlmReplyReader reader({}, [&tally](const ReplyEvent& event) {
    const Tokens before = tally.reported();
    tally.add(event);
    ensure(larger_of_each(before, tally.reported()) == tally.reported(), "no count goes down");
  });
  for (std::size_t at = 0; at < body.size(); at += piece_bytes) {
    reader.feed(body.substr(at, piece_bytes));
  }
  reader.finish();
  return tally;
}

}  // namespace

void fuzz(std::string_view input) {
  if (input.empty()) return;
  const std::size_t piece_bytes = static_cast<unsigned char>(input.front()) + 1U;
  input.remove_prefix(1);
  const auto whole = tally_of(input, input.size());
  const auto pieced = tally_of(input, piece_bytes);
  ensure(whole.estimate({}) == pieced.estimate({}) && whole.reported() == pieced.reported() &&
             whole.is_final() == pieced.is_final(),
         "pieces change nothing");
  ensure((whole.is_final() ? whole.reported() : whole.estimate({})).total() > 0, "none is free");

  const auto quoted = fmt::format("data: {{\"delta\": {}}}\n\n", write_json(json::string(input)));
  ensure(tally_of(quoted, piece_bytes).reported() == Tokens(), "a model's text is never usage");
}

}  // namespace postern
