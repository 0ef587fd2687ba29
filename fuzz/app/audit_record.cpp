#include <algorithm>

#include "app/audit/verify/chain_line.hpp"
#include "proxy/audit/record.hpp"
#include "proxy/audit/record_view.hpp"
#include "proxy/core/json.hpp"
#include "target.hpp"

void postern::fuzz(std::string_view input) {
  RecordView view;
  if (view.parse(input)) {
    // The whole may nest one level deeper than the real parser takes.
    ensure(
        parse_json(input) || std::ranges::count(input, '[') + std::ranges::count(input, '{') > 30,
        "what reads as a record is JSON");
    for (const auto& member : view.members()) view.text(member.key);
  }
  if (const auto parts = ChainLine::parse(input, ChainLine::opening("s"))) {
    ensure(parts->prev.size() == 64, "a link has a whole hash");
  }

  const auto line = "{\"v\":1" + Record("e").text("path", input).members() + "}";
  const auto whole = parse_json(line);
  ensure(whole && view.parse(line), "any text can be logged");
  ensure(input.empty() || view.text("path") == whole->at("path").as_string().subview(),
         "both parsers read the same text");
}
