#include <algorithm>
#include <optional>

#include "protocol.hpp"

namespace postern::load {
namespace {

class Http1 final : public Protocol {
 public:
  Http1(const Plan& plan, const Route& route, Done done)
      : plan_(plan), route_(route), done_(std::move(done)) {}

  void request(Exchange exchange) override {
    head_ = (exchange.uploads() ? "PUT " : "GET ") + exchange.path() +
            " HTTP/1.1\r\nHost: " + plan_.host + "\r\nUser-Agent: " + std::string(user_agent) +
            "\r\nAccept: */*\r\n";
    if (!route_.key.empty()) head_ += "x-api-key: " + route_.key + "\r\n";
    if (exchange.uploads()) {
      head_ += "Content-Type: application/octet-stream\r\nContent-Length: " +
               std::to_string(plan_.payload.size()) + "\r\n";
      body_ = plan_.payload;
    }
    head_ += "\r\n";
    exchange_ = exchange;
    part_ = Part::status;
    chunked_ = false;
    length_.reset();
  }

  void receive(std::string_view bytes) override {
    while (!bytes.empty()) {
      if (!exchange_) throw Failure("bytes came after the reply");
      bytes.remove_prefix(part_ == Part::data ? take_data(bytes) : take_line(bytes));
    }
  }

  std::string_view output() override { return head_.empty() ? body_ : head_; }

  void sent(std::size_t count) override {
    if (head_.empty()) {
      body_.remove_prefix(count);
    } else {
      head_.erase(0, count);
    }
  }

 private:
  enum class Part { status, field, data, chunk_size, chunk_end, trailer };

  std::size_t take_data(std::string_view bytes) {
    const auto data = bytes.substr(0, *length_);
    exchange_->on_body(data);
    *length_ -= data.size();
    if (*length_ == 0 && chunked_) part_ = Part::chunk_end;
    if (*length_ == 0 && !chunked_) finish();
    return data.size();
  }

  std::size_t take_line(std::string_view bytes) {
    const auto end = bytes.find('\n');
    line_ += bytes.substr(0, end);
    if (end == std::string_view::npos) return bytes.size();
    if (!line_.ends_with('\r')) throw Failure("a line of the reply does not end in CRLF");
    line_.pop_back();
    std::ranges::transform(line_, line_.begin(), [](char letter) {
      return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    });
    on_line(line_);
    line_.clear();
    return end + 1;
  }

  void on_line(std::string_view line) {
    constexpr std::string_view version = "http/1.1 ";
    constexpr std::string_view length = "content-length: ";
    if (part_ == Part::status) {
      if (!line.starts_with(version)) throw Failure("the reply is not HTTP/1.1");
      exchange_->on_status(read_number(line.substr(version.size(), 3)));
      part_ = Part::field;
    } else if (part_ == Part::field) {
      if (line.starts_with(length)) length_ = read_number(line.substr(length.size()));
      if (line == "transfer-encoding: chunked") chunked_ = true;
      if (line.empty()) begin_body();
    } else if (part_ == Part::chunk_size) {
      length_ = read_number(line, 16);
      part_ = *length_ == 0 ? Part::trailer : Part::data;
    } else if (part_ == Part::chunk_end) {
      if (!line.empty()) throw Failure("a chunk is longer than its size");
      part_ = Part::chunk_size;
    } else if (line.empty()) {
      finish();
    }
  }

  void begin_body() {
    if (chunked_ == length_.has_value()) throw Failure("the reply needs a length or chunks");
    part_ = chunked_ ? Part::chunk_size : Part::data;
    if (!chunked_ && *length_ == 0) finish();
  }

  void finish() {
    done_(exchange_->finish());
    exchange_.reset();
  }

  const Plan& plan_;
  const Route& route_;
  Done done_;
  std::string head_;
  std::string_view body_;
  std::optional<Exchange> exchange_;
  Part part_ = Part::status;
  std::string line_;
  bool chunked_ = false;
  std::optional<std::size_t> length_;  // what is left of the body or the chunk
};

}  // namespace

std::unique_ptr<Protocol> speak_http1(const Plan& plan, const Route& route, Protocol::Done done) {
  return std::make_unique<Http1>(plan, route, std::move(done));
}

}  // namespace postern::load
