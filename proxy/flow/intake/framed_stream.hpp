#pragma once

#include <memory>

#include "proxy/io/stream.hpp"
#include "proxy/wire/guest_protocol.hpp"

namespace postern {

// The frames of postern-guest, starting with whatever the socket has already received.
class FramedStream final : public Stream {
 public:
  explicit FramedStream(std::unique_ptr<Socket> lower);

  Result<Received> receive_now() override;
  void send(std::string_view bytes) override;
  void finish_sending() override;
  void push() override { lower_->push(); }
  void shrink() override;
  Socket& socket() override { return *lower_; }
  bool end_has_arrived() const override;

 private:
  bool unframe();

  std::unique_ptr<Socket> lower_;
  guest_protocol::FrameReader frames_;
  bool finished_sending_ = false;
};

}  // namespace postern
