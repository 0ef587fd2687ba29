#include "proxy/wire/llm/request_reader.hpp"

#include <array>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/content/judged_body.hpp"
#include "proxy/wire/http/body_decoder.hpp"
#include "proxy/wire/llm/form.hpp"

namespace postern {
namespace {

constexpr std::size_t decoded_bytes_per_turn = 512 * limits::kib;

Verdict<> finish_request_json(RequestJson& json) {
  if (auto whole = json.finish(); !whole || json.has_ended()) return whole;
  return refuse(Reason::bad_request, "its JSON is not an object");
}

class JsonRequest final : public LlmRequestReader {
 public:
  JsonRequest(const LlmRoute& route, LlmFindings& findings, FindBatchFile find, BodyDecoder decoder)
      : json_(route, findings, std::move(find)),
        findings_(findings),
        decoder_(std::move(decoder)) {}

  Verdict<bool> feed(std::string_view& input) override {
    // Bytes that are both JSON and bare deflate would say one thing to a provider that decodes
    // them, and another to one that does not.
    if (decoder_.has_coding() && !input.empty() && !std::exchange(has_begun_, true) &&
        std::string_view("{[ \t\r\n").contains(input.front())) {
      return refuse(Reason::bad_request, "its body is not compressed as Content-Encoding says");
    }
    std::array<char, 32 * limits::kib> room;
    for (const auto until = decoded_ + decoded_bytes_per_turn; decoded_ < until;) {
      const auto step = decoder_.step(input, room);
      if (!step) {
        return refuse(Reason::bad_request, "its body can't be decoded: {}", step.error().message);
      }
      decoded_ += step->output.size();
      findings_.size.bytes += step->output.size();
      if (decoder_.has_coding() && decoded_ > limits::llm_decoded_bytes) {
        return refuse(Reason::limit_exceeded, "its body decodes to more than {} MiB",
                      limits::llm_decoded_bytes >> 20U);
      }
      if (auto fed = json_.feed(step->output); !fed) return pass(fed);
      if (input.empty() && step->caught_up) return true;
    }
    return false;
  }

  Verdict<> finish() override {
    if (!decoder_.at_end()) return refuse(Reason::bad_request, "its compressed body is cut short");
    return finish_request_json(json_);
  }

  bool guards_method() const override { return true; }
  bool begins_reply() const override { return json_.begins_reply(); }
  std::size_t memory_bytes() const override { return decoder_.memory_bytes(); }
  void read_as_message() { json_.read_as_message(); }

 private:
  RequestJson json_;
  LlmFindings& findings_;
  BodyDecoder decoder_;
  std::uint64_t decoded_ = 0;
  bool has_begun_ = false;
};

// Gathers the start of a form's field.
class FieldValue {
 public:
  void add(std::string_view piece) {
    text_ += piece.substr(0, limits::llm_url_bytes + 1 - text_.size());
  }
  std::string take() { return std::exchange(text_, {}); }

 private:
  std::string text_;
};

// Images and sound, with a model's name among the fields.
class MediaForm final : public LlmRequestReader {
 public:
  explicit MediaForm(LlmFindings& findings) : findings_(findings) {}

  Verdict<> open_form(const Fields& fields) {
    auto form = FormReader::open(fields, std::bind_front(&MediaForm::take, this));
    if (!form) return pass(form);
    form_.emplace(std::move(*form));
    return {};
  }

  Verdict<bool> feed(std::string_view& input) override {
    findings_.size.bytes += input.size();
    findings_.size.media_bytes += input.size();
    auto fed = form_.value().feed(std::exchange(input, {}));
    if (fed && form_.value().has_ended() && findings_.model.empty()) {
      fed = add_model(default_model, LlmApi::openai, findings_);
    }
    if (!fed) return pass(fed);
    return true;
  }

  Verdict<> finish() override {
    if (form_.value().has_ended()) return {};
    return refuse(Reason::bad_request, "its form is cut short");
  }

 private:
  Verdict<> take(std::string_view name, std::string_view piece, bool last) {
    const auto lower = to_lower(name);
    if (!lower.contains("model") && !lower.contains("url")) return {};
    value_.add(piece);
    if (!last) return {};
    const auto value = value_.take();
    if (name == "model") findings_.model = value;
    if (lower.contains("model")) return add_model(value, LlmApi::openai, findings_);
    if (value.size() > limits::llm_url_bytes && !value.starts_with("data:")) {
      return refuse(Reason::limit_exceeded, "it has a URL of more than {} KiB",
                    limits::llm_url_bytes / limits::kib);
    }
    return add_url(value, "GET", findings_);
  }

  LlmFindings& findings_;
  std::optional<FormReader> form_;
  FieldValue value_;
};

// A file is only data, unless its purpose is `batch`. That may be said after it, so each is read as
// lines of requests for as long as that works. No upload is unreadable: a batch is refused if its
// file was not read.
class Upload final : public LlmRequestReader {
 public:
  Upload(const LlmRoute& route, const Fields& fields, LlmFindings& findings)
      : findings_(findings), line_(route, file_, nullptr) {
    if (auto form = FormReader::open(fields, std::bind_front(&Upload::take, this))) {
      form_.emplace(std::move(*form));
    }
  }

  Verdict<bool> feed(std::string_view& input) override {
    const auto piece = std::exchange(input, {});
    if (form_ && !form_->feed(piece)) form_.reset();
    if (!form_ || !form_->has_ended() || !is_for_batch_) return true;
    findings_.size = file_.size;
    auto added =
        is_readable_ ? findings_.add_all(file_) : findings_.add_unconfined(batch_file_tool);
    if (!added) return pass(added);
    return true;
  }

  Verdict<> finish() override { return {}; }
  bool has_read_batch_file() const override {
    return form_ && form_->has_ended() && is_for_batch_ && is_readable_;
  }
  std::size_t memory_bytes() const override { return file_.memory_bytes(); }

 private:
  Verdict<> take(std::string_view name, std::string_view piece, bool last) {
    if (name == "purpose") {
      purpose_.add(piece);
      if (last && purpose_.take() == "batch") is_for_batch_ = true;
    } else if (!name.starts_with("expires_after")) {
      is_readable_ = is_readable_ && read_lines(piece) && (!last || end_line());
    }
    return {};
  }

  bool read_lines(std::string_view piece) {
    file_.size.bytes += piece.size();
    while (!piece.empty()) {
      const auto end = piece.find('\n');
      auto part = piece.substr(0, end);
      piece.remove_prefix(std::min(piece.size(), part.size() + 1));
      // Blank lines and a byte order mark are as editors leave them.
      if (!in_line_) {
        part.remove_prefix(std::min(part.size(), part.find_first_not_of(" \t\r\xef\xbb\xbf")));
      }
      in_line_ = in_line_ || !part.empty();
      if (!line_.feed(part) || (end != std::string_view::npos && !end_line())) return false;
    }
    return true;
  }

  bool end_line() {
    if (!std::exchange(in_line_, false)) return true;
    const bool whole = finish_request_json(line_).has_value();
    line_.restart();
    return whole;
  }

  LlmFindings& findings_;
  LlmFindings file_;
  RequestJson line_;
  std::optional<FormReader> form_;  // while it can be read
  FieldValue purpose_;
  bool is_for_batch_ = false;
  bool is_readable_ = true;
  bool in_line_ = false;
};

}  // namespace

Verdict<std::unique_ptr<LlmRequestReader>> LlmRequestReader::open(const LlmRoute& route,
                                                                  const RequestHead& head,
                                                                  LlmFindings& findings,
                                                                  FindBatchFile find_batch_file) {
  const Fields& fields = head.fields;
  findings.size.is_streamed = route.work == LlmWork::stream;
  findings.size.is_deferred = route.work == LlmWork::batch;
  if (!route.model.empty()) {
    if (auto added = add_model(route.model, route.api, findings); !added) return pass(added);
    findings.model = route.model;
  }
  if (!head.framing.has_body()) {
    auto reader = std::make_unique<JsonRequest>(route, findings, nullptr, BodyDecoder());
    std::string_view nothing = "{}";
    if (auto fed = reader->feed(nothing); !fed) return pass(fed);
    return reader;
  }
  if (route.work == LlmWork::upload) return std::make_unique<Upload>(route, fields, findings);
  if (route.work == LlmWork::media && FormReader::is_form(fields)) {
    auto reader = std::make_unique<MediaForm>(findings);
    if (auto opened = reader->open_form(fields); !opened) return pass(opened);
    return reader;
  }
  auto type = sole_media_type(fields);
  if (!type) return pass(type);
  if (*type != "application/json") {
    return refuse(Reason::bad_request, "its Content-Type is not application/json");
  }
  auto decoder = BodyDecoder::open(fields);
  if (!decoder) {
    return refuse(Reason::bad_request, "its body is compressed, and {}", decoder.error().message);
  }
  return std::make_unique<JsonRequest>(route, findings, std::move(find_batch_file),
                                       std::move(*decoder));
}

std::unique_ptr<LlmRequestReader> LlmRequestReader::open_message(LlmFindings& findings) {
  findings.size.is_streamed = true;
  auto reader = std::make_unique<JsonRequest>(LlmRoute{LlmApi::openai, LlmWork::stream}, findings,
                                              nullptr, BodyDecoder());
  reader->read_as_message();
  return reader;
}

}  // namespace postern
