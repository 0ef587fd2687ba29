// Beast refuses much that real servers send, so it has no part in this.
#include "proxy/wire/http/http1_reply.hpp"

#include <algorithm>
#include <utility>

namespace postern::http1 {
namespace {

constexpr std::string_view length_field = "Content-Length";
constexpr std::string_view transfer_field = "Transfer-Encoding";

std::string_view take_line(std::string_view& text) {
  const auto [line, rest] = split_once(text, '\n');
  text = rest;
  return line;
}

// A control character becomes a space.
void append_printable(std::string_view text, std::string& out) {
  const auto is_control = [](unsigned char c) { return (c < ' ' && c != '\t') || c == 0x7f; };
  out += trim(text);
  if (std::ranges::none_of(out, is_control)) return;
  std::ranges::replace_if(out, is_control, ' ');
  out = std::string(trim(out));
}

std::string_view take_digits(std::string_view& text) {
  const auto digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

Verdict<> read_status_line(std::string_view line, ResponseHead& head, bool& doubtful) {
  constexpr std::string_view protocol = "HTTP/";
  line = trim(line);
  const auto word = line.substr(0, line.find_first_of(" \t"));
  const auto version = word.substr(std::min(protocol.size(), word.size()));
  if (!equals_ignoring_case(word.substr(0, protocol.size()), protocol) || version.empty() ||
      version.find_first_not_of("0123456789.") != std::string_view::npos) {
    return refuse(Reason::bad_request, "the first line is not HTTP's");
  }
  head.version = version == "1.0" ? HttpVersion::http10 : HttpVersion::http11;
  if (version != "1.0" && version != "1.1") doubtful = true;
  line = trim(line.substr(word.size()));
  const auto status = take_digits(line);
  head.status = parse_integer<int>(status).value_or(0);
  if (status.size() != 3 || head.status < 100) {
    return refuse(Reason::bad_request, "the status is not from 100 to 999");
  }
  append_printable(line, head.phrase);
  return {};
}

// A folded line joins its field, and a line that is no field is dropped.
void read_field_lines(Section section, Fields& fields, bool& doubtful) {
  fields.reserve(section.field_count + 1);
  std::string* value = nullptr;  // of the line before
  for (std::size_t count = 0; count < section.field_count; ++count) {
    const auto line = take_line(section.text);
    if (line.starts_with(' ') || line.starts_with('\t')) {
      doubtful = true;
      if (value == nullptr) continue;
      std::string more;
      append_printable(line, more);
      value->append(value->empty() || more.empty() ? "" : " ").append(more);
      continue;
    }
    const auto [padded, rest] = split_once(line, ':');
    const auto name = trim(padded);
    const bool is_field =
        padded.size() < line.size() && !name.empty() && std::ranges::all_of(name, is_token_char);
    if (!is_field || name.size() < padded.size()) doubtful = true;
    value = nullptr;
    if (!is_field) continue;
    fields.add(name, "");
    value = &std::prev(fields.end())->value;
    append_printable(rest, *value);
  }
}

std::optional<std::uint64_t> as_length(std::string_view text) {
  const auto length = parse_integer<std::uint64_t>(text);
  return length && std::in_range<std::int64_t>(*length) ? length : std::nullopt;
}

// The framing, if the fields declare it just as the standard says.
std::optional<Framing> proper_framing(const ResponseHead& head) {
  std::optional<Framing> framing = Framing{};
  for (const auto& [name, value] : head.fields) {
    const bool is_length =
        name.size() == length_field.size() && equals_ignoring_case(name, length_field);
    if (!is_length &&
        (name.size() != transfer_field.size() || !equals_ignoring_case(name, transfer_field))) {
      continue;
    }
    if (framing->kind != Framing::Kind::none) return std::nullopt;
    if (const auto length = is_length ? as_length(value) : std::nullopt) {
      framing = {Framing::Kind::length, *length};
    } else if (!is_length && head.version != HttpVersion::http10 &&
               equals_ignoring_case(value, "chunked")) {
      framing = {Framing::Kind::streamed};
    } else {
      return std::nullopt;
    }
  }
  return framing;
}

// Repeats must agree, since clients differ on which one counts. Text with no number says nothing.
Verdict<Framing> framing_by_length(const Fields& fields) {
  Framing framing;
  for (auto item : fields.items(length_field)) {
    if (item.starts_with('+')) item.remove_prefix(1);
    if (item.empty() || !is_digit(item.front())) continue;
    const auto length = as_length(item);
    if (!length || (framing.kind == Framing::Kind::length && framing.length != *length)) {
      return refuse(Reason::bad_request, "Content-Length is not one decimal number in range");
    }
    framing = {Framing::Kind::length, *length};
  }
  return framing;
}

// Leaves at most one field that frames the body. Chunks outrank a length, and any other transfer
// coding becomes a content coding, which every version of HTTP can carry.
Verdict<Framing> mend_framing(Fields& fields) {
  auto framing = framing_by_length(fields);
  bool chunked = false;
  std::vector<std::string> codings;
  for (const auto item : fields.items(transfer_field)) {
    const auto coding = trim(split_once(item, ';').first);
    if (equals_ignoring_case(coding, "chunked")) {
      chunked = true;
      framing = Framing{Framing::Kind::streamed};
    } else if (!coding.empty() && !equals_ignoring_case(coding, "identity")) {
      codings.emplace_back(coding);
      if (chunked) framing = refuse(Reason::bad_request, "a transfer coding follows chunked");
    }
  }
  fields.erase(length_field);
  fields.erase(transfer_field);
  if (!framing) return framing;
  if (!codings.empty()) fields.add("Content-Encoding", join(codings, ", "));
  if (chunked) fields.add(transfer_field, "chunked");
  if (framing->kind == Framing::Kind::length) {
    fields.add(length_field, std::to_string(framing->length));
  }
  return framing;
}

}  // namespace

Verdict<> read_reply_head(Section section, Answered answered, ResponseHead& head, bool& doubtful) {
  if (auto read = read_status_line(take_line(section.text), head, doubtful); !read) return read;
  read_field_lines(section, head.fields, doubtful);
  const auto proper = proper_framing(head);
  if (!proper) doubtful = true;
  auto framing = proper ? *proper : mend_framing(head.fields);

  const bool bodiless = answered.head || head.status < 200 || head.status == 204 ||
                        head.status == 304 || (answered.connect && head.status < 300);
  if (!bodiless) {
    if (!framing) return pass(framing);
    head.framing = *framing;
    if (framing->kind == Framing::Kind::none) head.framing.kind = Framing::Kind::until_close;
  } else if (head.status == 204 && proper && proper->has_body()) {
    doubtful = true;  // the body may come all the same
  }
  return {};
}

void read_reply_trailers(Section section, Fields& trailers, bool& doubtful) {
  if (section.field_count == 0) return;
  read_field_lines(section, trailers, doubtful);
  trailers.erase_if([](const Field& field) { return is_head_only(field.name); });
}

}  // namespace postern::http1
