#include <array>
#include <exception>
#include <map>

#include <nghttp2/nghttp2.h>

#include "protocol.hpp"

namespace postern::load {
namespace {

std::string_view as_text(const std::uint8_t* data, std::size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

nghttp2_nv field(std::string_view name, std::string_view value) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
  };
  return {bytes(name), bytes(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE};
}

template <typename Result>
Result checked(Result result) {
  if (result < 0) throw Failure(nghttp2_strerror(static_cast<int>(result)));
  return result;
}

class Http2 final : public Protocol {
 public:
  Http2(const Plan& plan, const Route& route, Done done)
      : plan_(plan), route_(route), done_(std::move(done)) {
    nghttp2_session_callbacks* callbacks = nullptr;
    checked(nghttp2_session_callbacks_new(&callbacks));
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    nghttp2_session* session = nullptr;
    const int made = nghttp2_session_client_new(&session, callbacks, this);
    nghttp2_session_callbacks_del(callbacks);
    checked(made);
    session_.reset(session);

    constexpr std::int32_t window = 16 << 20;
    const std::array<nghttp2_settings_entry, 2> settings{
        {{NGHTTP2_SETTINGS_ENABLE_PUSH, 0}, {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, window}}};
    checked(nghttp2_submit_settings(session, 0, settings.data(), settings.size()));
    checked(nghttp2_session_set_local_window_size(session, 0, 0, window));
  }

  void request(Exchange exchange) override {
    const std::array fields{field(":method", "GET"),         field(":scheme", "https"),
                            field(":authority", plan_.host), field(":path", plan_.path),
                            field("user-agent", user_agent), field("accept", "*/*"),
                            field("x-api-key", route_.key)};
    const auto count = fields.size() - (route_.key.empty() ? 1 : 0);
    const auto stream =
        nghttp2_submit_request(session_.get(), nullptr, fields.data(), count, nullptr, nullptr);
    exchanges_.emplace(checked(stream), exchange);
  }

  void receive(std::string_view bytes) override {
    const auto taken = nghttp2_session_mem_recv(
        session_.get(), reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
    if (failure_) std::rethrow_exception(failure_);
    checked(taken);
  }

  std::string_view output() override {
    if (!output_.empty()) return output_;
    const std::uint8_t* data = nullptr;
    while (const auto size = nghttp2_session_mem_send(session_.get(), &data)) {
      if (failure_) std::rethrow_exception(failure_);
      output_ += as_text(data, static_cast<std::size_t>(checked(size)));
    }
    return output_;
  }

  void sent(std::size_t count) override { output_.erase(0, count); }

 private:
  // An exception must not pass through nghttp2's frames.
  template <typename Step>
  static int with_exchange(void* user, std::int32_t stream, Step step) {
    auto& self = *static_cast<Http2*>(user);
    try {
      step(self, self.exchanges_.at(stream));
      return 0;
    } catch (...) {
      self.failure_ = std::current_exception();
      return NGHTTP2_ERR_CALLBACK_FAILURE;
    }
  }

  static int on_header(nghttp2_session*, const nghttp2_frame* frame, const std::uint8_t* name,
                       std::size_t name_size, const std::uint8_t* value, std::size_t value_size,
                       std::uint8_t, void* user) {
    if (as_text(name, name_size) != ":status") return 0;
    return with_exchange(user, frame->hd.stream_id, [&](Http2&, Exchange& exchange) {
      exchange.on_status(read_number(as_text(value, value_size)));
    });
  }

  static int on_data(nghttp2_session*, std::uint8_t, std::int32_t stream, const std::uint8_t* data,
                     std::size_t size, void* user) {
    return with_exchange(
        user, stream, [&](Http2&, Exchange& exchange) { exchange.on_body(as_text(data, size)); });
  }

  static int on_close(nghttp2_session*, std::int32_t stream, std::uint32_t error, void* user) {
    return with_exchange(user, stream, [&](Http2& self, Exchange& exchange) {
      if (error != 0) throw Failure(std::string("stream reset: ") + nghttp2_http2_strerror(error));
      self.done_(exchange.finish());
      self.exchanges_.erase(stream);
    });
  }

  const Plan& plan_;
  const Route& route_;
  Done done_;
  std::map<std::int32_t, Exchange> exchanges_;
  std::string output_;
  std::exception_ptr failure_;
  std::unique_ptr<nghttp2_session, void (*)(nghttp2_session*)> session_{nullptr,
                                                                        nghttp2_session_del};
};

}  // namespace

std::unique_ptr<Protocol> speak_http2(const Plan& plan, const Route& route, Protocol::Done done) {
  return std::make_unique<Http2>(plan, route, std::move(done));
}

}  // namespace postern::load
