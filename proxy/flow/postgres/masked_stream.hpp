#pragma once

#include "proxy/io/stream.hpp"
#include "proxy/wire/postgres/reply_masker.hpp"

namespace postern::postgres {

// A server's stream from the start of a message on, with the password masked in what it receives.
class MaskedStream final : public Stream {
 public:
  MaskedStream(std::unique_ptr<Stream> lower, std::shared_ptr<const Mask> mask)
      : lower_(std::move(lower)), masker_(std::move(mask)) {}

  Result<Received> receive_now() override {
    for (const auto before = input().size(); input().size() == before;) {
      if (lower_->input().empty()) {
        if (auto received = lower_->receive_now(); received != Received::data) return received;
      }
      Buffer& raw = lower_->input();
      keep(masker_.feed(raw.view()));
      keep(masker_.flush());
      raw.consume(raw.size());
    }
    return Received::data;
  }

  void send(std::string_view bytes) override { lower_->send(bytes); }
  void finish_sending() override { lower_->finish_sending(); }
  void push() override { lower_->push(); }
  void shrink() override {
    Stream::shrink();
    lower_->shrink();
  }
  Socket& socket() override { return lower_->socket(); }

 private:
  void keep(std::string_view masked) {
    if (!masked.empty()) input().append(masked);
  }

  std::unique_ptr<Stream> lower_;
  ReplyMasker masker_;
};

}  // namespace postern::postgres
