#include "proxy/wire/llm/form.hpp"

#include <algorithm>
#include <cstring>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr std::string_view line_end = "\r\n";

std::unexpected<Refusal> unclear_form(std::string_view why) {
  return refuse(Reason::bad_request, "its form {}", why);
}

std::string_view without_quotes(std::string_view text) {
  const bool quoted = text.size() >= 2 && text.front() == '"' && text.back() == '"';
  return quoted ? text.substr(1, text.size() - 2) : text;
}

// `form-data; name="model"`, and then anything that is not another name.
Verdict<std::string> name_in_disposition(std::string_view value) {
  const auto [kind, parameters] = split_once(value, ';');
  const auto [first, others] = split_once(parameters, ';');
  const auto [key, written] = split_once(trim(first), '=');
  const auto name = without_quotes(written);
  auto rest = ';' + to_lower(others);
  std::erase_if(rest, [](char c) { return c == ' ' || c == '\t'; });
  if (!equals_ignoring_case(trim(kind), "form-data") || key != "name" || name.empty() ||
      !is_alnum_or("_-.[]", name) || rest.contains(";name")) {
    return unclear_form("has a part without one plain name");
  }
  return std::string(name);
}

bool is_no_encoding(std::string_view encoding) {
  const auto lower = to_lower(encoding);
  return lower == "binary" || lower == "8bit" || lower == "7bit";
}

Verdict<std::string> name_in_part_head(std::string_view head) {
  std::optional<std::string> name;
  for (auto line : split(head, '\n')) {
    if (!line.ends_with('\r') || std::ranges::count(line, '\r') > 1) {
      return unclear_form("has a line that does not end in CR and LF");
    }
    const auto [written, value] = split_once(line, ':');
    const auto field = to_lower(written);
    if (field == "content-disposition" && !name) {
      auto named = name_in_disposition(trim(value));
      if (!named) return named;
      name = std::move(*named);
    } else if (field != "content-type" && field != "content-length" &&
               (field != "content-transfer-encoding" || !is_no_encoding(trim(value)))) {
      return unclear_form("has a part that is encoded, or has an unusual header");
    }
  }
  if (!name) return unclear_form("has a part without one plain name");
  return std::move(*name);
}

}  // namespace

bool FormReader::is_form(const Fields& fields) {
  const auto type = split_once(fields.find("content-type").value_or(""), ';').first;
  return equals_ignoring_case(trim(type), "multipart/form-data");
}

Verdict<FormReader> FormReader::open(const Fields& fields, Take take) {
  auto parameters = split(fields.find("content-type").value_or(""), ';');
  parameters.erase(parameters.begin());
  std::erase_if(parameters,
                [](auto one) { return equals_ignoring_case(trim(one), "charset=utf-8"); });
  const auto [key, written] = split_once(parameters.empty() ? "" : trim(parameters.front()), '=');
  const auto boundary = without_quotes(written);
  if (!is_form(fields) || fields.count("content-type") != 1 || parameters.size() != 1 ||
      key != "boundary" || boundary.empty() || boundary.size() > limits::action_name_bytes ||
      !is_alnum_or("+_-./=", boundary)) {
    return unclear_form("does not have one plain boundary");
  }
  if (fields.find("content-encoding")) return unclear_form("is compressed");
  return FormReader(boundary, std::move(take));
}

FormReader::FormReader(std::string_view boundary, Take take)
    : mark_(fmt::format("--{}", boundary)), take_(std::move(take)) {}

Verdict<> FormReader::feed(std::string_view piece) {
  std::string_view text = unread_.append(piece);
  for (bool more = true; more && stage_ != Stage::end;) {
    Verdict<bool> read;
    if (stage_ == Stage::after_mark) {
      read = read_after_mark(text);
    } else {
      read = stage_ == Stage::head ? read_head(text) : read_value(text);
    }
    if (!read) return pass(read);
    more = *read;
  }
  if (stage_ == Stage::end && !line_end.starts_with(text)) {
    return unclear_form("goes on after its end");
  }
  unread_.erase(0, unread_.size() - text.size());
  return {};
}

Verdict<bool> FormReader::read_value(std::string_view& text) {
  // Unlike `find`, it takes linear time whatever the boundary is.
  const auto* mark =
      static_cast<const char*>(::memmem(text.data(), text.size(), mark_.data(), mark_.size()));
  const bool ends = mark != nullptr;
  auto value = ends ? std::string_view(text.data(), mark)
                    : text.substr(0, text.size() - std::min(text.size(), mark_.size() + 1));
  text.remove_prefix(value.size() + (ends ? mark_.size() : 0));
  if (ends) {
    if (!value.ends_with(line_end)) return unclear_form("has its boundary within a line");
    value.remove_suffix(line_end.size());
  }
  if (stage_ == Stage::start) {
    if (!value.empty()) return unclear_form("has text before its first part");
  } else if (auto taken = take_(name_, value, ends); !taken) {
    return pass(taken);
  }
  if (ends) stage_ = Stage::after_mark;
  return ends;
}

Verdict<bool> FormReader::read_after_mark(std::string_view& text) {
  if (text.size() < 2) return false;
  if (!text.starts_with(line_end) && !text.starts_with("--")) {
    return unclear_form("has its boundary within a line");
  }
  stage_ = text.starts_with("--") ? Stage::end : Stage::head;
  text.remove_prefix(2);
  return true;
}

Verdict<bool> FormReader::read_head(std::string_view& text) {
  const auto end = text.substr(0, limits::form_head_bytes).find("\r\n\r\n");
  if (end == std::string_view::npos) {
    if (text.size() < limits::form_head_bytes) return false;
    return refuse(Reason::limit_exceeded, "its form has a part whose head is over {} KiB",
                  limits::form_head_bytes / limits::kib);
  }
  const auto head = text.substr(0, end + 1);
  if (head.contains(mark_)) return unclear_form("has its boundary within a line");
  auto name = name_in_part_head(head);
  if (!name) return pass(name);
  name_ = std::move(*name);
  text.remove_prefix(end + 4);
  stage_ = Stage::value;
  return true;
}

}  // namespace postern
